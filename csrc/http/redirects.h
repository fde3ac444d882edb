#pragma once

#include <map>
#include <optional>
#include <string>

#include "http/exchange.h"

namespace turboloader::http {

// Returns whether the credentials for one URL may go to another: to the same host, as securely.
bool shares_credentials(Bytes url, Bytes other);

// Redirects remembers where the requests for each object ended, until that URL expires. Hubs send
// us on to a CDN, and limit how often they are asked for the way.
class Redirects {
 public:
  std::optional<std::string> find(const std::string& name);
  bool has_lapsed(const std::string& name) { return targets_.count(name) > 0 && !find(name); }
  // Without a URL, the object is known to need no redirect.
  void keep(const std::string& name, const std::optional<std::string>& url);
  void expire(const std::string& name, const std::string& url);

 private:
  struct Target {
    std::string url;
    Clock::time_point expiry;
  };

  std::map<std::string, Target> targets_;
};

}  // namespace turboloader::http
