#include <doctest.h>

#include <string>

#include "http/endpoint.h"
#include "http/redirects.h"
#include "http/replies.h"
#include "http/sha256.h"
#include "http/text.h"

namespace turboloader::http {
namespace {

using Target = remote::Request::Target;

// The first four bytes.
uint32_t front_of(Bytes digest) { return read_integer(digest.substr(0, 4)); }

TEST_CASE("SHA-256 and HMAC give the published values") {
  CHECK(front_of(sha256("")) == 0xe3b0c442);
  CHECK(front_of(sha256("abc")) == 0xba7816bf);
  CHECK(front_of(sha256("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq")) == 0x248d6a61);
  CHECK(front_of(sha256(std::string(1'000'000, 'a'))) == 0xcdc76e5c);
  CHECK(front_of(hmac_sha256("Jefe", "what do ya want for nothing?")) == 0x5bdcc146);
  CHECK(front_of(hmac_sha256(std::string(131, '\xaa'),
                             "Test Using Larger Than Block-Size Key - Hash Key First")) ==
        0x60e43159);
}

TEST_CASE("what is in a folder has that folder's secrets") {
  AddressBook book;
  book.add("http://h/a b", "http://me:pw@h/a%20b?sig=1");
  CHECK(book.find("http://h/a b/c#,d") == "http://me:pw@h/a%20b/c%23,d?sig=1");
  CHECK(book.find("http://h/a bc") == "http://h/a%20bc");
  CHECK(book.find("s3://bucket/c#,d") == "s3://bucket/c%23%2Cd");
  CHECK(book.find("s3://bucket") == "s3://bucket");
}

TEST_CASE("credentials stay with their host, and never leave TLS") {
  CHECK(shares_credentials("https://me@Hub/a", "https://hub/b?c"));
  CHECK(shares_credentials("http://hub/a", "https://hub/a"));
  for (const Bytes other : {"http://hub/a", "https://cdn.hub/a", "https://hub:8443/a",
                            "https://hub@cdn/a", "https://cdn?@hub/a"}) {
    CHECK_FALSE(shares_credentials("https://hub/a", other));
  }
}

TEST_CASE("a rate limit asks for the pause of the quota that is used up") {
  Response response;
  response.status = 429;
  response.headers = {{"ratelimit", R"("api";r=7;t=200, "resolvers"; r=0; t=18)"}};
  const Failure failure = std::get<Failure>(interpret({}, response, false));
  CHECK(failure.is_transient);
  CHECK(failure.pause.count() == 18);
}

TEST_CASE("no damaged Content-Range passes for the range that was asked for") {
  const remote::Request wanted{Target::kRange, "", {}, 4, 3};
  Response response;
  response.status = 206;
  response.body = "abc";
  for (const char* range : {"", "bytes", "bytes 3-5/9", "bytes 4-6/*", "bytes 4-6/3", "bytes -/9",
                            "bytes 4-6/99999999999999999999"}) {
    response.headers["content-range"] = range;
    CHECK(std::holds_alternative<Failure>(interpret(wanted, response, false)));
  }
  response.headers["content-range"] = "bytes 4-6/9";
  CHECK(std::get<Reply>(interpret(wanted, response, false)).data == "abc");
}

}  // namespace
}  // namespace turboloader::http
