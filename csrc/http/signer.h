#pragma once

#include <ctime>
#include <string>

#include "http/exchange.h"

namespace turboloader::http {

// A Signer adds Amazon's Signature Version 4 to requests. libcurl can do that too, but the versions
// in long-term releases of Linux leave the session token unsigned, which S3 refuses.
class Signer {
 public:
  Signer(std::string key, std::string secret, std::string region, std::string service)
      : key_(std::move(key)),
        secret_(std::move(secret)),
        region_(std::move(region)),
        service_(std::move(service)) {}

  // The URL must be quoted as strictly as Amazon does it.
  void sign(Request& request, std::time_t now);

 private:
  std::string key_;
  std::string secret_;
  std::string region_;
  std::string service_;
  std::string day_;
  std::string key_of_day_;
};

}  // namespace turboloader::http
