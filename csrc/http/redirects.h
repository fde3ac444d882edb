// Note: asking the way
//
// A hub may sign its redirect for the very range that it was asked for, and such a URL serves no
// other. So where a redirect is expected, the client asks without a range, and adds that only once
// it has been sent on.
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
  bool has_lapsed(const std::string& name);
  // Without a URL, the object is known to need no redirect.
  void keep(const std::string& name, const std::optional<std::string>& url);
  // These two say whether the URL that was found has served. After several in a row that have not,
  // the object's URLs are taken to be good for one request, and none is found again.
  void confirm(const std::string& name);
  void expire(const std::string& name, const std::string& url);

 private:
  struct Target {
    std::string url;
    Clock::time_point expiry;
    int refusals = 0;
  };

  std::map<std::string, Target> targets_;
};

}  // namespace turboloader::http
