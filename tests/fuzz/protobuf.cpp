// Any bytes as a tensor, an Example or a SequenceExample. What is accepted has what it counted.
#include "codecs/example.h"
#include "fuzzing.h"

namespace turboloader {

void fuzz(Bytes input) {
  accepts([&] {
    const Bytes content = parse_tensor(input).bytes();
    require(content.empty() || content == input.substr(input.size() - content.size()));
  });
  std::vector<NamedFeature> features;
  split_example(input, features);
  for (const NamedFeature& each : features) {
    const auto steps =
        each.is_sequence ? split_sequence(each.message) : std::vector{Feature(each.message)};
    for (const Feature& step : steps) {
      require(accepts([&] {
        if (step.kind() == FeatureKind::kBytes) {
          require(step.strings().size() == step.count());
          return;
        }
        std::vector<uint8_t> zeros(step.count() * (step.kind() == FeatureKind::kFloat ? 4 : 8));
        std::vector<uint8_t> ones(zeros.size(), 0xff);
        step.copy_numbers(zeros.data());
        step.copy_numbers(ones.data());
        require(zeros == ones);
      }));
    }
  }
}

}  // namespace turboloader
