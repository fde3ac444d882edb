#include "http/endpoint.h"

#include "http/text.h"

namespace turboloader::http {
namespace {

// Returns the longest of the name and its folders that is a key, or else its root.
template <class Container>
Bytes nearest_in(const Container& keys, Bytes name) {
  const size_t root = name.find('/', name.find("://") + 3);
  while (name.size() > root && keys.count(name) == 0) name = name.substr(0, name.rfind('/'));
  return name;
}

}  // namespace

Request Endpoint::request_for(Bytes address, bool is_of_object) const {
  const Url parts(address);
  Request request{parts.is_http() ? std::string(parts.root) : url, headers, 0};
  if (quotes_slashes && is_of_object) {
    request.url.append("/").append(quoted(parts.path.substr(1), "%"));
  } else {
    request.url.append(parts.path);
  }
  char separator = '?';
  for (const Bytes query : {parts.query, is_of_object ? Bytes(object_query) : Bytes()}) {
    if (!query.empty()) (request.url += std::exchange(separator, '&')).append(query);
  }
  if (is_of_object) request.headers.insert(object_headers.begin(), object_headers.end());
  return request;
}

void AddressBook::add(std::string name, std::string address) {
  const std::scoped_lock lock(mutex_);
  addresses_.insert_or_assign(std::move(name), std::move(address));
}

std::string AddressBook::find(Bytes name) const {
  const std::scoped_lock lock(mutex_);
  const Bytes folder = nearest_in(addresses_, name);
  const auto found = addresses_.find(folder);
  const auto [front, query] = split(found == addresses_.end() ? folder : found->second, "?");
  const Bytes safe = Url(name).is_http() ? "/!$&'()*+,;=:@" : "/";
  std::string address = std::string(front) + quoted(name.substr(folder.size()), safe);
  return query.empty() ? address : address.append("?").append(query);
}

void AddressBook::expect_gzip_in(std::string folder) {
  const std::scoped_lock lock(mutex_);
  gzip_folders_.insert(std::move(folder));
}

bool AddressBook::expects_gzip(Bytes name) const {
  const std::scoped_lock lock(mutex_);
  const std::string lower = lowered(name);
  return ends_with(lower, ".gz") || ends_with(lower, ".tgz") ||
         gzip_folders_.count(nearest_in(gzip_folders_, name)) > 0;
}

}  // namespace turboloader::http
