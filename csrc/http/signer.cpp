#include "http/signer.h"

#include <algorithm>
#include <array>
#include <vector>

#include "http/sha256.h"
#include "http/text.h"

namespace turboloader::http {
namespace {

std::string hex(Bytes bytes) {
  constexpr Bytes kDigits = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

std::string joined(const std::vector<Bytes>& parts, char separator) {
  std::string text;
  for (const Bytes part : parts) text.append(part) += separator;
  if (!text.empty()) text.pop_back();
  return text;
}

std::string canonical_query(Bytes query) {
  std::vector<Bytes> pairs;
  for (; !query.empty(); query = split(query, "&").second) pairs.push_back(split(query, "&").first);
  std::sort(pairs.begin(), pairs.end(),
            [](Bytes a, Bytes b) { return split(a, "=") < split(b, "="); });
  return joined(pairs, '&');
}

std::string timestamp(std::time_t time) {
  std::tm parts{};
  gmtime_r(&time, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", &parts)};
}

}  // namespace

void Signer::sign(Request& request, std::time_t now) {
  const std::string time = timestamp(now);
  if (day_.empty() || !starts_with(time, day_)) {
    day_ = time.substr(0, 8);
    key_of_day_ = "AWS4" + secret_;
    for (const Bytes part : std::array<Bytes, 4>{day_, region_, service_, "aws4_request"}) {
      key_of_day_ = hmac_sha256(key_of_day_, part);
    }
  }
  const Url url(request.url);
  const std::string payload = hex(sha256(""));
  Headers& headers = request.headers;
  headers["host"] = url.host;
  headers["x-amz-content-sha256"] = payload;
  headers["x-amz-date"] = time;
  std::string lines;
  std::vector<Bytes> signed_names;
  for (const auto& [name, value] : headers) {
    if (name != "host" && !starts_with(name, "x-amz-")) continue;
    lines.append(name).append(":").append(value).append("\n");
    signed_names.emplace_back(name);
  }
  const std::string names = joined(signed_names, ';');
  const std::string canonical =
      joined({"GET", url.path, canonical_query(url.query), lines, names, payload}, '\n');
  const std::string scope = joined({day_, region_, service_, "aws4_request"}, '/');
  const std::string text = joined({"AWS4-HMAC-SHA256", time, scope, hex(sha256(canonical))}, '\n');
  headers["authorization"] = "AWS4-HMAC-SHA256 Credential=" + key_ + "/" + scope +
                             ", SignedHeaders=" + names +
                             ", Signature=" + hex(hmac_sha256(key_of_day_, text));
}

}  // namespace turboloader::http
