// The Python tests compare with each format's own library. These damage sound input at random, for
// the sanitizers: a parser may accept it or throw DataError, and nothing else.
#include <doctest.h>

#include <string>

#include "codecs/bytes/chain.h"
#include "codecs/example.h"
#include "codecs/npy.h"
#include "codecs/text.h"
#include "dice.h"

namespace turboloader {
namespace {

using namespace std::string_literals;

template <class Parse>
void check_survives_damage(const std::string& sound, const Parse& parse) {
  parse(sound);
  Dice dice(sound.size());
  int refused = 0;
  for (int round = 0; round < 20000; ++round) {
    const int size = static_cast<int>(sound.size());
    std::vector<uint8_t> damaged(sound.begin(),
                                 sound.begin() + (dice.coin() ? size : dice.between(1, size)));
    for (const uint8_t byte : dice.bytes(dice.between(1, 3))) {
      damaged[dice.between(0, static_cast<int>(damaged.size()) - 1)] = byte;
    }
    try {
      parse(as_bytes(damaged.data(), damaged.size()));
    } catch (const DataError&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

// A field of protobuf that has a length, which is under 128.
std::string field(int number, const std::string& content) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(content.size())} +
         content;
}

void read_all(const Feature& feature) {
  if (feature.kind() == FeatureKind::kBytes) {
    CHECK(feature.strings().size() == feature.count());
    return;
  }
  std::vector<uint8_t> out(feature.count() * (feature.kind() == FeatureKind::kFloat ? 4 : 8));
  feature.copy_numbers(out.data());
}

}  // namespace

TEST_CASE("damaged Examples are refused or read within bounds") {
  const std::string integers = field(3, field(1, "\x01\xff\x01\x07") + "\x08\x05");
  const auto entry = [](const std::string& name, const std::string& value) {
    return field(1, field(1, name) + field(2, value));
  };
  const std::string record =
      field(1, entry("a", integers) + entry("b", field(2, field(1, "12345678"))) +
                   entry("c", field(1, field(1, "text")))) +
      field(2, entry("d", field(1, integers) + field(1, integers)));
  check_survives_damage(record, [](Bytes bytes) {
    std::vector<NamedFeature> features;
    split_example(bytes, features);
    for (const NamedFeature& each : features) {
      const auto steps =
          each.is_sequence ? split_sequence(each.message) : std::vector{Feature(each.message)};
      for (const Feature& step : steps) read_all(step);
    }
  });
}

TEST_CASE("a damaged .npy file is refused or read within bounds") {
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
  const std::string file =
      "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + "aabbccddeeff";
  check_survives_damage(file, [](Bytes bytes) {
    Scratch buffer;
    const std::string values(decode_npy(bytes, buffer).bytes());
    CHECK(values.size() <= 12);
  });
}

TEST_CASE("damaged text is refused or read within bounds") {
  check_survives_damage(R"({"a": [1, -2.5e3, NaN, "\u00e9\n"], "é€": {"b": null}})", check_json);
  check_survives_damage(" -9223372036854775807\n", [](Bytes text) {
    if (!to_integer(text)) throw DataError("no integer");
  });
}

TEST_CASE("damaged LZF is refused or decoded within bounds") {
  Chain chain;
  chain.add("shuffle", 2);
  chain.add("lzf", 1);
  // Three literals, a copy of 3 bytes, and one of 14.
  check_survives_damage("\x02xyz\x20\x02\xe0\x05\x02", [&](Bytes bytes) {
    Chain::Buffers buffers;
    std::vector<uint8_t> out(20);
    chain.decode(bytes, 0, {out.data(), out.size()}, buffers);
  });
}

}  // namespace turboloader
