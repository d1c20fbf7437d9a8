#pragma once

#include "engine/owner.h"
#include "server/json.h"

namespace quern::server {

// One for each API key and `cache_salt`. Saved caches hold it, so it is a digest that gives neither away.
Owner cache_owner(std::string_view key, const Field& salt);

}  // namespace quern::server
