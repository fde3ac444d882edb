#pragma once

#include <string>

#include "base/bytes.h"

namespace turboloader::http {

// Both return 32 bytes.
std::string sha256(Bytes message);
std::string hmac_sha256(Bytes key, Bytes message);

}  // namespace turboloader::http
