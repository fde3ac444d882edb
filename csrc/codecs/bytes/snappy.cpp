#include "codecs/bytes/snappy.h"

#include <optional>

namespace turboloader::snappy {
namespace {

uint32_t take_integer(Bytes& in, size_t bytes) {
  if (bytes > in.size()) corrupt("snappy");
  const uint32_t value = read_integer(in.substr(0, bytes), false);
  in.remove_prefix(bytes);
  return value;
}

struct Element {
  uint64_t length;
  std::optional<uint32_t> distance;  // A literal has none, and its bytes follow.
};

Element take_element(Bytes& in) {
  constexpr uint32_t kLongestInTag = 59;
  const uint32_t tag = take_integer(in, 1);
  const uint32_t rest = tag >> 2;
  switch (tag & 3) {
    case 0:
      return {uint64_t{rest > kLongestInTag ? take_integer(in, rest - kLongestInTag) : rest} + 1,
              {}};
    case 1:
      return {(rest & 7) + 4, rest >> 3 << 8 | take_integer(in, 1)};
    default:
      return {rest + 1, take_integer(in, (tag & 3) == 2 ? 2 : 4)};
  }
}

// Calls `notice(unread input, output so far, element)` before it carries out each element.
template <class Notice>
void expand(Bytes in, MutableBytes out, const Notice& notice) {
  size_t made = 0;
  while (!in.empty()) {
    const size_t unread = in.size();
    const Element element = take_element(in);
    if (element.length > out.size - made) corrupt("snappy");
    const auto length = static_cast<size_t>(element.length);
    notice(unread, made, element);
    uint8_t* const to = out.data + made;
    if (element.distance) {
      if (*element.distance == 0 || *element.distance > made) corrupt("snappy");
      const uint8_t* const from = to - *element.distance;
      for (size_t i = 0; i < length; ++i) to[i] = from[i];  // They may overlap.
    } else {
      if (length > in.size()) corrupt("snappy");
      std::memcpy(to, in.data(), length);
      in.remove_prefix(length);
    }
    made += length;
  }
  if (made != out.size) corrupt("snappy");
}

}  // namespace

std::vector<uint32_t> decode_stream(Bytes stream, MutableBytes out) {
  Bytes elements = stream;
  uint64_t size = 0;
  for (uint32_t byte = 0x80, shift = 0; byte >= 0x80 && shift < 35; shift += 7) {
    byte = take_integer(elements, 1);
    size |= uint64_t{byte & 0x7f} << shift;
  }
  if (size != out.size) corrupt("snappy");

  std::vector<uint32_t> starts;
  bool are_apart = true;
  expand(elements, out, [&](size_t unread, size_t made, const Element& element) {
    const size_t inside = made % kBlockBytes;
    if (inside == 0) starts.push_back(static_cast<uint32_t>(stream.size() - unread));
    are_apart &= inside + element.length <= kBlockBytes && element.distance.value_or(0) <= inside;
  });
  starts.push_back(static_cast<uint32_t>(stream.size()));
  return are_apart ? starts : std::vector<uint32_t>();
}

void decode_blocks(Bytes elements, MutableBytes out) {
  expand(elements, out, [](size_t, size_t, const Element&) {});
}

}  // namespace turboloader::snappy
