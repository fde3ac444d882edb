#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "http/client.h"

namespace turboloader::http {

// Makes the fetches, whose callbacks it sets itself, and waits for them. The first failure ends the
// others, which then have no outcome, unless its code is `tolerated`. `while_waiting` may throw.
std::vector<std::optional<Outcome>> fetch_all(Client& client, std::vector<Fetch> fetches,
                                              std::optional<int> tolerated,
                                              const std::function<void()>& while_waiting);

}  // namespace turboloader::http
