// One GET request and its response, with no redirect followed and nothing decoded.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "http/libcurl.h"

namespace turboloader::http {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Headers = std::map<std::string, std::string, std::less<>>;  // Names are in lower case.

struct ConnectionOptions {
  std::optional<std::string> proxy;  // Without it the environment decides, and "" means none.
  bool uses_netrc = false;
  bool verifies_certificate = true;
  bool verifies_host = true;
  std::string ca_file;  // If both are empty, libcurl's own authorities count.
  std::string ca_folder;
  std::string certificate_file;
  std::string key_file;
  Seconds connect_timeout{};
  Seconds read_timeout{};
};

// Exchanges that share a Session share their cookies and TLS sessions. One thread may use it.
class Session {
 public:
  Session();
  curl::Share* handle() const { return handle_.get(); }

 private:
  std::unique_ptr<curl::Share, int (*)(curl::Share*)> handle_;
};

struct Request {
  std::string url;
  Headers headers;
  uint64_t max_body_bytes = 0;
};

struct Response {
  curl::Code error = curl::kOk;
  int status = 0;
  Headers headers;
  std::string body;
  bool is_too_large = false;  // The body was then left unread.
  std::string redirect;       // This is an absolute URL, or empty.

  Bytes header(Bytes name) const;
  std::optional<uint64_t> content_length() const;
};

class Exchange {
 public:
  Exchange(const Request& request, const ConnectionOptions& options, const Session& session);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() = default;

  curl::Easy* handle() const { return handle_.get(); }
  bool has_stalled(Clock::time_point now) const { return now - last_heard_ > read_timeout_; }
  Response finish(curl::Code result);

 private:
  template <bool (Exchange::*take)(Bytes)>
  static size_t receive(char* data, size_t size, size_t count, void* exchange) noexcept;
  bool take_header(Bytes line);
  bool take_body(Bytes part);
  void connect_as(const ConnectionOptions& options);

  template <class Value>
  void set(curl::Option option, Value value) {
    curl::api().easy_setopt(handle(), option, value);
  }

  std::unique_ptr<curl::List, void (*)(curl::List*)> headers_;
  std::unique_ptr<curl::Easy, void (*)(curl::Easy*)> handle_;
  uint64_t max_body_bytes_;
  Seconds read_timeout_;
  Clock::time_point last_heard_ = Clock::now();
  Response response_;
};

}  // namespace turboloader::http
