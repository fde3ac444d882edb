// Says what a response means: an object's data, or a failure and whether to try again.
#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <variant>

#include "http/exchange.h"
#include "io/remote.h"

namespace turboloader::http {

struct Reply {
  std::string data;
  std::optional<FileVersion> version;  // It is empty if there is no such object.
  bool is_page = false;                // It is HTML, as a folder's listing is.
  bool may_be_cut = false;             // Only the end of the connection said where it ends.
};

// We write its text ourselves, since a library's or a server's may quote a signed URL.
struct Failure {
  std::string why;
  int code = EIO;  // As in remote::Answer.
  bool is_transient = false;
  bool blames_credentials = false;  // Fresh ones may help.
  Seconds pause{};                  // The server asks for this.
};

using Outcome = std::variant<Reply, Failure>;

// Adds the headers and the limit with which `wanted` is asked for. With `asks_size`, even a whole
// object is asked for as a range, whose answer tells its size.
void ask_for(const remote::Request& wanted, bool asks_size, Request& request);

Outcome interpret(const remote::Request& wanted, Response response, bool expects_gzip);

// Turns a reply into a failure if it is of another version, or a web page in place of the data.
Outcome checked(const remote::Request& wanted, Reply reply);

}  // namespace turboloader::http
