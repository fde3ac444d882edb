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

enum class Asking : uint8_t {
  kPlainly,
  kForSize,       // Even a whole object is asked for as a range, whose answer tells its size.
  kWithoutRange,  // Even for a range, the whole object is asked for.
};

// Adds the headers and the limit with which `wanted` is asked for.
void ask_for(const remote::Request& wanted, Asking how, Request& request);

// Returns whether a range may have counted the bytes of an encoding, and not those of the object.
bool may_be_of_encoding(const remote::Request& wanted, const Response& response, bool expects_gzip);

Outcome interpret(const remote::Request& wanted, Response response, bool expects_gzip);

// Turns a reply into a failure if it is of another version, or a web page in place of the data.
Outcome checked(const remote::Request& wanted, Reply reply);

}  // namespace turboloader::http
