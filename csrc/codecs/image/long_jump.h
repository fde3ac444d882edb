// Note: libraries that report errors by longjmp
//
// A longjmp skips destructors. So every call into libjpeg is made inside `attempt`, from
// a lambda that holds no object with a destructor, and what must be freed belongs to the decoder.
#pragma once

#include <csetjmp>

namespace turboloader {

// Runs `calls`. False if they ended in a longjmp to `landing`.
template <class Calls>
[[gnu::noinline]] bool attempt(std::jmp_buf& landing, const Calls& calls) {
  if (setjmp(landing) != 0) return false;
  calls();
  return true;
}

}  // namespace turboloader
