#include "io/remote_path.h"

namespace turboloader::remote {
namespace {

constexpr size_t kNameLength = 8;

// Where the name of the store begins, or 0.
size_t find_name(Bytes path) {
  const size_t plus = path.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  const bool has_name = plus != 0 && plus != Bytes::npos && path[plus] == '+' &&
                        path.size() > plus + kNameLength &&
                        starts_with(path.substr(plus + 1 + kNameLength), "://");
  return has_name ? plus + 1 : 0;
}

}  // namespace

bool is_remote(Bytes path) { return find_name(path) != 0; }

std::string plain_url(Bytes path) {
  std::string url(path);
  const size_t name = find_name(path);
  return name == 0 ? url : url.erase(name - 1, kNameLength + 1);
}

std::string store_name(Bytes remote_path) {
  return std::string(remote_path.substr(find_name(remote_path), kNameLength));
}

}  // namespace turboloader::remote
