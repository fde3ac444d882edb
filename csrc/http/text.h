// Takes URLs and headers apart, and puts them together.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "base/bytes.h"

namespace turboloader::http {

// Returns what comes before and after the first `separator`, or else all and nothing.
inline std::pair<Bytes, Bytes> split(Bytes text, Bytes separator) {
  const size_t at = text.find(separator);
  if (at == Bytes::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + separator.size())};
}

inline bool contains(Bytes text, Bytes part) { return text.find(part) != Bytes::npos; }

inline bool ends_with(Bytes text, Bytes end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

inline Bytes trimmed(Bytes text) {
  constexpr Bytes kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

inline std::string lowered(Bytes text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

inline std::optional<uint64_t> number_in(Bytes text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Returns the value of `name` in a list such as a=1&b=2, or nothing.
inline Bytes parameter(Bytes list, Bytes name, Bytes separator = "&") {
  while (!list.empty()) {
    const auto [pair, rest] = split(list, separator);
    if (const auto [key, value] = split(trimmed(pair), "="); key == name) return value;
    list = rest;
  }
  return {};
}

// Percent-encodes all but letters, digits, -._~ and the characters in `safe`.
inline std::string quoted(Bytes text, Bytes safe) {
  constexpr Bytes kDigits = "0123456789ABCDEF";
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    const bool is_letter = (byte | 32) >= 'a' && (byte | 32) <= 'z';
    if (is_letter || contains("0123456789-._~", {&c, 1}) || contains(safe, {&c, 1})) {
      result += c;
    } else {
      result += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return result;
}

// Views the parts of a URL.
struct Url {
  explicit Url(Bytes url) {
    const auto [front, after] = split(url, "?");
    const auto [before, rest] = split(front, "://");
    const Bytes authority = split(rest, "/").first;
    scheme = before;
    host = authority.substr(authority.rfind('@') + 1);
    path = rest.substr(authority.size());
    root = front.substr(0, front.size() - path.size());
    query = after;
  }

  bool is_http() const { return scheme == "http" || scheme == "https"; }

  Bytes scheme;
  Bytes host;  // This includes any port.
  Bytes root;  // This is all that comes before the path.
  Bytes path;
  Bytes query;
};

}  // namespace turboloader::http
