#pragma once

#include <string>
#include <vector>

#include "io/open_files.h"

namespace turboloader {

// The offsets of a TFRecord's records, and its end, from the .tfindex or .idx file beside it. That
// has a line for each record, with its offset and length. Empty if there is none that fits.
std::vector<uint64_t> starts_beside(const std::string& path, uint64_t file_size, OpenFiles& files);

}  // namespace turboloader
