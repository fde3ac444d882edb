// A remote path is a URL whose scheme names a *store*, as in s3+1f0c9a77://bucket/key. The host
// language keeps the stores, with their credentials.
#pragma once

#include <string>

#include "base/bytes.h"

namespace turboloader::remote {

bool is_remote(Bytes path);

// Removes the name of the store from a URL, so that it is the same from run to run. Any other path
// is returned as it is.
std::string plain_url(Bytes path);

std::string store_name(Bytes remote_path);

}  // namespace turboloader::remote
