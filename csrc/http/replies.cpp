#include "http/replies.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/random.h"
#include "codecs/bytes/inflater.h"
#include "http/text.h"

namespace turboloader::http {
namespace {

using Target = remote::Request::Target;

constexpr uint64_t kMaxWholeBytes = uint64_t{1} << 30;
// An object up to this size may come whole if the server ignores Range.
constexpr uint64_t kMaxSmallBytes = uint64_t{4} << 20;

Failure transient(std::string why, int code) { return {std::move(why), code, true}; }

Failure cut_short() { return transient("the server's answer was cut short", ECONNABORTED); }

Failure network_failure(curl::Code error) {
  const std::string detail = std::string(" (") + curl::api().easy_strerror(error) + ")";
  switch (error) {
    case curl::kTimedOut:
      return transient("the server did not answer in time", ETIMEDOUT);
    case curl::kPartialFile:
      return cut_short();
    case curl::kOutOfMemory:
      return {"there is no memory for the answer", ENOMEM};
    case curl::kUnsupportedProtocol:
    case curl::kUrlMalformed:
      return {"the URL cannot be used" + detail, EINVAL};
    case curl::kSslCertProblem:
    case curl::kPeerFailedVerification:
    case curl::kSslCaCertBadFile:
      return {"the secure connection failed" + detail};
    default:
      return transient("the connection failed" + detail, ECONNABORTED);
  }
}

// Returns the code of an error from S3, or from the Hugging Face Hub.
std::string error_name(const Response& response) {
  Bytes name = split(split(response.body, "<Code>").second, "</Code>").first;
  if (name.empty()) name = response.header("x-error-code");
  return name.size() < 64 && quoted(name, "") == name ? std::string(name) : "";
}

// A RateLimit header gives the requests that remain, and the seconds until there are more.
Seconds requested_pause(const Response& response) {
  uint64_t seconds = number_in(response.header("retry-after")).value_or(0);
  for (Bytes rest = response.header("ratelimit"); !rest.empty(); rest = split(rest, ",").second) {
    const Bytes limit = split(rest, ",").first;
    if (response.status != 429 || number_in(parameter(limit, "r", ";")).value_or(0) > 0) continue;
    seconds = std::max(seconds, number_in(parameter(limit, "t", ";")).value_or(0));
  }
  return Seconds(static_cast<double>(seconds));
}

Failure status_failure(const Response& response) {
  constexpr std::array kTransient{408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524};
  const std::string name = error_name(response);
  const bool has_expired = starts_with(name, "ExpiredToken") || name == "TokenRefreshRequired";
  Failure failure{"the server answered " + std::to_string(response.status)};
  if (!name.empty()) failure.why += " (" + name + ")";
  if (response.status == 401 || response.status == 403 || has_expired) {
    failure.why += " (check the credentials, or pass storage_options)";
    failure.code = EACCES;
  }
  failure.is_transient = has_expired || name == "RequestTimeout" ||
                         std::count(kTransient.begin(), kTransient.end(), response.status) > 0;
  failure.blames_credentials = has_expired || response.status == 401;
  failure.pause = requested_pause(response);
  return failure;
}

Failure too_large(Target target) {
  if (target == Target::kWhole)
    return {"the object is too large: it is over 1 GiB, and would have to come whole", 0};
  return {
      "the server ignores Range, so parts of this object cannot be read; download it, or use a "
      "server that takes range requests",
      EOPNOTSUPP};
}

int64_t tag_of(const Response& response) {
  for (const Bytes name : {"x-goog-generation", "etag", "last-modified"}) {
    const Bytes tag = response.header(name);
    if (tag.empty()) continue;
    return static_cast<int64_t>(Key{}.with(tag.substr(starts_with(tag, "W/") ? 2 : 0)).value >> 8);
  }
  return 0;
}

bool is_labelled_gzip(const Response& response) {
  return ends_with(lowered(response.header("content-encoding")), "gzip");
}

// People label a file that is gzipped by nature with this encoding too. Then what is inside is no
// gzip, and the file must stay as it is.
bool needs_decoding(const Response& response, bool expects_gzip) {
  if (!is_labelled_gzip(response) || compression_of(response.body) != Compression::kGzip)
    return false;
  if (!expects_gzip) return true;
  MemorySource input(response.body);
  Inflater inflater(input, Compression::kGzip);
  std::array<uint8_t, 2> front{};
  for (size_t made = 0; made < front.size() && !inflater.at_end();) {
    made += inflater.read(front.data() + made, front.size() - made);
  }
  return compression_of(as_bytes(front.data(), front.size())) == Compression::kGzip;
}

Outcome from_whole(const remote::Request& wanted, Response& response, bool expects_gzip) try {
  Reply reply;
  reply.may_be_cut = response.status == 200 && !response.content_length() &&
                     !contains(lowered(response.header("transfer-encoding")), "chunked");
  if (needs_decoding(response, expects_gzip)) {
    inflate_all(response.body, kMaxWholeBytes, reply.data);
  } else {
    reply.data = std::move(response.body);
  }
  reply.version = {reply.data.size(), tag_of(response)};
  if (wanted.target != Target::kWhole) {
    const auto offset = static_cast<size_t>(std::min<uint64_t>(wanted.offset, reply.data.size()));
    reply.data = reply.data.substr(offset, static_cast<size_t>(wanted.size));
  }
  return reply;
} catch (const DataError&) {
  return transient("the server's gzip encoding is cut or damaged", ECONNABORTED);
}

// It may be shorter than was asked for only where the object ends.
Outcome from_range(const remote::Request& wanted, Response& response, bool expects_gzip) {
  const auto [range, total] = split(split(response.header("content-range"), " ").second, "/");
  const std::optional<uint64_t> size = number_in(total);
  if (number_in(split(range, "-").first) != wanted.offset || !size || *size < wanted.offset)
    return Failure{"the server gave another range than was asked for, or no size"};
  const uint64_t rest = *size - wanted.offset;
  const uint64_t count = wanted.target == Target::kWhole ? rest : std::min(wanted.size, rest);
  if (response.body.size() < count) return cut_short();
  response.body.resize(static_cast<size_t>(count));
  if (wanted.target == Target::kWhole) return from_whole(wanted, response, expects_gzip);
  return Reply{std::move(response.body), FileVersion{*size, tag_of(response)}};
}

Outcome from_success(const remote::Request& wanted, Response& response, bool expects_gzip) {
  if (response.is_too_large) {
    const std::optional<uint64_t> size = response.content_length();
    if (wanted.target != Target::kVersion || !size) return too_large(wanted.target);
    return Reply{{}, FileVersion{*size, tag_of(response)}};
  }
  return response.status == 206 ? from_range(wanted, response, expects_gzip)
                                : from_whole(wanted, response, expects_gzip);
}

}  // namespace

// A version is asked for with GET and not HEAD, since a signed URL is valid for only one method.
void ask_for(const remote::Request& wanted, Asking how, Request& request) {
  request.headers.try_emplace("accept-encoding", "identity");
  if (wanted.target == Target::kWhole) {
    request.max_body_bytes = kMaxWholeBytes;
    if (how == Asking::kForSize) request.headers["range"] = "bytes=0-";
    return;
  }
  request.max_body_bytes = wanted.size + kMaxSmallBytes;
  if (how == Asking::kWithoutRange) return;
  const uint64_t last = wanted.offset + std::max<uint64_t>(wanted.size, 1) - 1;
  request.headers["range"] = "bytes=" + std::to_string(wanted.offset) + "-" + std::to_string(last);
}

// A large object is left encoded, and its format's reader must know gzip.
bool may_be_of_encoding(const remote::Request& wanted, const Response& response,
                        bool expects_gzip) {
  const std::optional<uint64_t> size =
      number_in(split(response.header("content-range"), "/").second);
  if (wanted.target == Target::kWhole || expects_gzip || size > kMaxSmallBytes) return false;
  if (response.status == 206) return is_labelled_gzip(response);
  return response.status == 416 && wanted.offset > 0 &&
         (tag_of(response) == 0 || tag_of(response) == wanted.version.tag);
}

Outcome interpret(const remote::Request& wanted, Response response, bool expects_gzip) {
  if (response.error != curl::kOk) return network_failure(response.error);
  const std::string type = lowered(response.header("content-type"));
  if (response.status == 404 || response.status == 410 || contains(type, "x-directory"))
    return Reply{};
  if (response.status == 416) return Reply{{}, FileVersion{0, tag_of(response)}};
  if (response.status != 200 && response.status != 206) return status_failure(response);
  Outcome outcome = from_success(wanted, response, expects_gzip);
  if (auto* const reply = std::get_if<Reply>(&outcome)) {
    reply->is_page = starts_with(type, "text/html");
  }
  return outcome;
}

Outcome checked(const remote::Request& wanted, Reply reply) {
  const bool has_changed = wanted.target == Target::kRange && !(reply.version == wanted.version);
  const bool is_markup = wanted.target == Target::kWhole && starts_with(trimmed(reply.data), "<");
  if (reply.is_page && (has_changed || is_markup))
    return Failure{"the server gave a web page in place of the data, as when a login has expired"};
  if (has_changed)
    return Failure{reply.version ? "the server gives another version" : "it is gone", ESTALE};
  return reply;
}

}  // namespace turboloader::http
