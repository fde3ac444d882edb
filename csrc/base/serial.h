// Our own binary form for cached indexes: plain values in this machine's byte order.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace turboloader {

class Serializer {
 public:
  template <class T>
  void put(const T& value) {
    static_assert(std::has_unique_object_representations_v<T>);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  void put_bytes(Bytes bytes) {
    put<uint64_t>(bytes.size());
    bytes_.append(bytes);
  }

  template <class T>
  void put_vector(const std::vector<T>& values) {
    static_assert(std::has_unique_object_representations_v<T>);
    put_bytes({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

// Throws DataError rather than read past the end.
class Deserializer {
 public:
  explicit Deserializer(Bytes bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  template <class T>
  T get() {
    return load<T>(data_of(take(sizeof(T))));
  }

  Bytes get_bytes() { return take(get<uint64_t>()); }

  template <class T>
  std::vector<T> get_vector() {
    const Bytes bytes = get_bytes();
    std::vector<T> values(bytes.size() / sizeof(T));
    copy_bytes(bytes.data(), values.size() * sizeof(T), values.data());
    return values;
  }

 private:
  Bytes take(uint64_t count) {
    if (count > rest_.size()) throw DataError("the cached index is damaged");
    const Bytes taken = rest_.substr(0, static_cast<size_t>(count));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  Bytes rest_;
};

}  // namespace turboloader
