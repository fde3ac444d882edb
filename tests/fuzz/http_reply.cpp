// Any bytes as a server's response: lines for its status and some headers, and then its body. What
// is accepted for a range is never longer than that.
#include <tuple>

#include "fuzzing.h"
#include "http/redirects.h"
#include "http/replies.h"
#include "http/text.h"

namespace turboloader {

void fuzz(Bytes input) {
  const auto next_line = [&] {
    Bytes line;
    std::tie(line, input) = http::split(input, "\n");
    return std::string(line);
  };
  http::Response response;
  response.status = static_cast<int>(http::number_in(next_line()).value_or(200) % 1000);
  for (const char* name : {"content-range", "content-encoding", "etag", "ratelimit", "location"}) {
    response.headers[name] = next_line();
  }
  response.body = input;
  http::Redirects().keep("", std::string(response.header("location")));

  using Target = remote::Request::Target;
  for (const bool expects_gzip : {false, true}) {
    http::interpret({Target::kWhole, "", {}, 0, 0}, response, expects_gzip);
    const http::Outcome part =
        http::interpret({Target::kRange, "", {}, 2, 5}, response, expects_gzip);
    const auto* const reply = std::get_if<http::Reply>(&part);
    if (reply != nullptr && reply->data.size() > 5) std::abort();
  }
}

}  // namespace turboloader
