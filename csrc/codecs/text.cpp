#include "codecs/text.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace turboloader {
namespace {

constexpr Bytes kSpace = " \t\r\n";

void skip(Bytes& text, Bytes characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

// Returns the length of the first character, or zero if it is overlong, a surrogate, too large or
// cut short.
size_t utf8_length(Bytes text) {
  const uint8_t lead = *data_of(text);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || length > text.size()) return 0;
  uint32_t code = lead & 0x7f >> length;
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  const uint32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  return code >= least && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? length : 0;
}

// Each function takes what it names off the front, and says whether it was there.
class JsonChecker {
 public:
  explicit JsonChecker(Bytes text) : rest_(text) {}

  bool document() {
    take("\xef\xbb\xbf");
    return value(0) && rest_.empty();
  }
  size_t left() const { return rest_.size(); }

 private:
  static constexpr int kMaxDepth = 200;       // Well within Python's limit on recursion.
  static constexpr size_t kMaxDigits = 4300;  // Python's limit for an integer.

  bool take(Bytes word) {
    const bool found = starts_with(rest_, word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }

  bool take_one_of(Bytes characters) {
    return !rest_.empty() && characters.find(rest_[0]) != Bytes::npos && take(rest_.substr(0, 1));
  }

  bool digits() {
    const size_t before = rest_.size();
    skip(rest_, "0123456789");
    return rest_.size() < before && before - rest_.size() <= kMaxDigits;
  }

  bool number() {
    take("-");
    if (take("Infinity")) return true;
    if (!(take("0") || digits()) || (take(".") && !digits())) return false;
    if (!take_one_of("eE")) return true;
    take_one_of("+-");
    return digits();
  }

  bool escape() {
    if (!take("u")) return take_one_of("\"\\/bfnrt");
    int digits = 0;
    while (digits < 4 && take_one_of("0123456789abcdefABCDEF")) ++digits;
    return digits == 4;
  }

  bool string() {
    if (!take("\"")) return false;
    while (!rest_.empty() && *data_of(rest_) >= 0x20) {
      const char next = rest_[0];
      rest_.remove_prefix(1);
      if (next == '"') return true;
      if (next == '\\' && !escape()) return false;
    }
    return false;
  }

  bool key() {
    skip(rest_, kSpace);
    const bool found = string();
    skip(rest_, kSpace);
    return found && take(":");
  }

  bool items(Bytes close, int depth) {
    skip(rest_, kSpace);
    if (take(close)) return true;
    while ((close == "]" || key()) && value(depth + 1)) {
      if (!take(",")) return take(close);
    }
    return false;
  }

  bool bare_value(int depth) {
    if (take("[")) return items("]", depth);
    if (take("{")) return items("}", depth);
    if (starts_with(rest_, "\"")) return string();
    return take("true") || take("false") || take("null") || take("NaN") || number();
  }

  bool value(int depth) {
    skip(rest_, kSpace);
    if (depth > kMaxDepth || !bare_value(depth)) return false;
    skip(rest_, kSpace);
    return true;
  }

  Bytes rest_;
};

}  // namespace

void check_utf8(Bytes text) {
  for (size_t done = 0; done < text.size();) {
    const size_t length = utf8_length(text.substr(done));
    if (length == 0) {
      throw DataError("expected UTF-8 text, but its byte " + std::to_string(done) + " is not");
    }
    done += length;
  }
}

void check_json(Bytes text) {
  check_utf8(text);
  if (JsonChecker checker(text); !checker.document()) {
    throw DataError("expected JSON, but it goes wrong at its byte " +
                    std::to_string(text.size() - checker.left()));
  }
}

std::optional<int64_t> to_integer(Bytes text) {
  Bytes rest = text;
  skip(rest, kSpace);
  if (starts_with(rest, "+") && !starts_with(rest, "+-")) rest.remove_prefix(1);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
  rest.remove_prefix(end - rest.data());
  skip(rest, kSpace);
  return error == std::errc() && rest.empty() ? std::optional(value) : std::nullopt;
}

}  // namespace turboloader
