#include "formats/records/features.h"

namespace turboloader {
namespace {

const char* name_of(FeatureKind kind) {
  constexpr std::array kNames{"nothing", "bytes", "floats", "integers"};
  return kNames[static_cast<size_t>(kind)];
}

}  // namespace

Bytes FeatureReader::find(const OpenRecord& record) const {
  for (auto each = record.features.rbegin(); each != record.features.rend(); ++each) {
    if (each->name == request_.name && each->is_sequence == request_.is_sequence) {
      return each->message;
    }
  }
  if (request_.may_be_absent) return {};
  throw DataError("the record lacks this feature; Array(name, pad=...) takes that as empty");
}

ArrayView FeatureReader::view(uint64_t index, ReadContext& context) const {
  const Bytes message = find(open(index, true, context));
  if (request_.is_sequence) {
    const std::vector<Feature> steps = split_sequence(message);
    return to_value(message, steps.data(), steps.size(), context);
  }
  const Feature feature(message);
  return to_value(message, &feature, 1, context);
}

ArrayView FeatureReader::to_value(Bytes message, const Feature* steps, size_t count,
                                  ReadContext& context) const {
  const FeatureForm form = request_.form;
  const size_t width = form == FeatureForm::kSingle ? 1 : count == 0 ? 0 : steps->count();
  for (const Feature* step = steps; step != steps + count; ++step) {
    if (step->count() > 0 && step->kind() != request_.kind) {
      throw DataError(std::string("expected ") + name_of(request_.kind) + ", found " +
                      name_of(step->kind()));
    }
    if (form != FeatureForm::kMessage && step->count() != width) {
      throw DataError("expected " + std::to_string(width) + " value(s), found " +
                      std::to_string(step->count()) + "; Array(name, pad=...) takes any number");
    }
  }
  if (form == FeatureForm::kMessage) return ArrayView::of(message);
  if (request_.kind == FeatureKind::kBytes) return ArrayView::of(steps->strings().at(0));

  ArraySpec spec{request_.kind == FeatureKind::kInt64 ? DType::kInt64 : DType::kFloat32, {}};
  if (request_.is_sequence) spec.shape.push_back(count);
  if (form == FeatureForm::kArray) spec.shape.push_back(width);
  uint8_t* out = context.value.reserve(checked_size("value", spec.bytes(), context.max_bytes));
  for (size_t i = 0; i < count; ++i) steps[i].copy_numbers(out + i * width * size_of(spec.dtype));
  return {std::move(spec), out};
}

}  // namespace turboloader
