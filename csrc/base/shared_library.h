#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace turboloader {

// A SharedLibrary gives the functions of a library that the core does not link, and of those that
// it depends on. It stays loaded for good.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) throw std::runtime_error("cannot load " + name);
  }

  template <class Function>
  Function* find(const char* name) const {
    void* const address = dlsym(handle_, name);
    if (address == nullptr) throw std::runtime_error(std::string("cannot find ") + name);
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
};

}  // namespace turboloader
