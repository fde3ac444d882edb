// Keeps the memory of some answers for later ones. malloc would hand much of it back to the system,
// and faulting it in again costs as much as receiving the data.
#pragma once

#include <string>

namespace turboloader::remote {

// Returns an empty string with room for so many bytes.
std::string new_body(size_t bytes);
void recycle_body(std::string body) noexcept;
void free_spare_bodies() noexcept;

}  // namespace turboloader::remote
