#include "http/exchange.h"

#include <new>
#include <utility>

#include "http/text.h"
#include "io/spare_bodies.h"

namespace turboloader::http {
namespace {

constexpr long kBufferBytes = 100 << 10;  // libcurl reads so much from a socket at a time.

template <class T>
T* made(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace

Session::Session() : handle_(made(curl::api().share_init()), curl::api().share_cleanup) {
  for (const int kind : {curl::kLockDataCookie, curl::kLockDataSslSession}) {
    curl::api().share_setopt(handle(), curl::kShareOptionShare, kind);
  }
}

Bytes Response::header(Bytes name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? Bytes() : found->second;
}

std::optional<uint64_t> Response::content_length() const {
  return number_in(header("content-length"));
}

Exchange::Exchange(const Request& request, const ConnectionOptions& options, const Session& session)
    : headers_(nullptr, curl::api().slist_free_all),
      handle_(made(curl::api().easy_init()), curl::api().easy_cleanup),
      max_body_bytes_(request.max_body_bytes),
      read_timeout_(options.read_timeout) {
  for (const auto& [name, value] : request.headers) {
    const std::string line = std::string(name).append(value.empty() ? ";" : ": ").append(value);
    curl::List* const list = made(curl::api().slist_append(headers_.get(), line.c_str()));
    if (!headers_) headers_.reset(list);
  }
  set(curl::kUrl, request.url.c_str());
  set(curl::kPathAsIs, 1L);
  set(curl::kHttpHeader, headers_.get());
  set(curl::kUserAgent, "turboloader");
  set(curl::kShare, session.handle());
  set(curl::kCookieFile, "");  // This turns cookies on.
  // Stores limit the rate of each connection, so many are faster than one that is multiplexed.
  set(curl::kHttpVersion, long{curl::kHttpVersion11});
  set(curl::kBufferSize, kBufferBytes);
  set(curl::kNoSignal, 1L);
  set(curl::kSuppressConnectHeaders, 1L);
  set(curl::kHeaderFunction, receive<&Exchange::take_header>);
  set(curl::kHeaderData, this);
  set(curl::kWriteFunction, receive<&Exchange::take_body>);
  set(curl::kWriteData, this);
  connect_as(options);
}

void Exchange::connect_as(const ConnectionOptions& options) {
  if (options.proxy) set(curl::kProxy, options.proxy->c_str());
  set(curl::kNetrc, options.uses_netrc ? 1L : 0L);
  set(curl::kSslVerifyPeer, options.verifies_certificate ? 1L : 0L);
  set(curl::kSslVerifyHost, options.verifies_host ? 2L : 0L);
  if (!options.ca_file.empty() || !options.ca_folder.empty()) {
    set(curl::kCaInfo, or_null(options.ca_file));
    set(curl::kCaPath, or_null(options.ca_folder));
  }
  set(curl::kSslCert, or_null(options.certificate_file));
  set(curl::kSslKey, or_null(options.key_file));
  set(curl::kConnectTimeoutMs, static_cast<long>(options.connect_timeout.count() * 1000));
}

template <bool (Exchange::*take)(Bytes)>
size_t Exchange::receive(char* data, size_t size, size_t count, void* exchange) noexcept {
  Exchange& self = *static_cast<Exchange*>(exchange);
  self.last_heard_ = Clock::now();
  try {
    return (self.*take)({data, size * count}) ? size * count : 0;
  } catch (const std::exception&) {
    self.response_.error = curl::kOutOfMemory;
    return 0;
  }
}

bool Exchange::take_header(Bytes line) {
  if (starts_with(line, "HTTP/")) {  // An interim response may have come before.
    response_.status =
        static_cast<int>(number_in(split(line, " ").second.substr(0, 3)).value_or(0));
    response_.headers.clear();
  } else if (const auto [name, value] = split(line, ":"); !value.empty()) {
    std::string& values = response_.headers[lowered(name)];
    if (values != trimmed(value)) values.append(values.empty() ? "" : ", ").append(trimmed(value));
  }
  return true;
}

bool Exchange::take_body(Bytes part) {
  std::string& body = response_.body;
  const uint64_t declared = body.empty() ? response_.content_length().value_or(0) : 0;
  response_.is_too_large =
      std::max<uint64_t>(declared, body.size() + part.size()) > max_body_bytes_;
  if (response_.is_too_large) return false;
  if (declared > 0) body = remote::new_body(static_cast<size_t>(declared));
  body.append(part);
  return true;
}

Response Exchange::finish(curl::Code result) {
  if (response_.error == curl::kOk && !response_.is_too_large) response_.error = result;
  const char* redirect = nullptr;
  curl::api().easy_getinfo(handle(), curl::kInfoRedirectUrl, &redirect);
  if (redirect != nullptr) response_.redirect = redirect;
  return std::move(response_);
}

}  // namespace turboloader::http
