// Turns the name of an object into a request for it.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "http/exchange.h"
#include "http/signer.h"

namespace turboloader::http {

// An Endpoint says how to reach one bucket or host, with the credentials of the moment.
struct Endpoint {
  std::string url;              // This stands for a root such as s3://bucket.
  bool quotes_slashes = false;  // A key is then a single segment of the path.
  bool redirects = false;       // It is expected to send us elsewhere for every object.
  int max_redirects = 10;
  std::string region;
  Headers headers;
  Headers object_headers;  // Requests for listings go without these two.
  std::string object_query;
  std::optional<Signer> signer;
  ConnectionOptions connection;

  // `address` is a quoted URL, which may be of a bucket. The request is yet to be signed.
  Request request_for(Bytes address, bool is_of_object) const;
};

// Names are URLs without quoting or secrets. An AddressBook knows what some of them stand for, and
// what is in a folder has that folder's secrets. Any thread may use it.
class AddressBook {
 public:
  void add(std::string name, std::string address);
  std::string find(Bytes name) const;

  // Objects that are gzipped by nature keep a Content-Encoding that merely says so.
  void expect_gzip_in(std::string folder);
  bool expects_gzip(Bytes name) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::string, std::less<>> addresses_;
  std::set<std::string, std::less<>> gzip_folders_;
};

}  // namespace turboloader::http
