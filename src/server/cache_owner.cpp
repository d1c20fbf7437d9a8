#include "server/cache_owner.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/sha256.h"

namespace quern::server {

Owner cache_owner(std::string_view key, const Field& salt) {
  // A client whose variable is unset must not come to share its prompts.
  if (salt && salt.text().empty()) salt.reject("must not be empty");
  Owner owner = {};
  if (key.empty() && !salt) return owner;
  const std::string text = fmt::format("quern cache owner {} {}{}", key.size(), key, salt ? salt.text() : "");
  std::copy_n(sha256(text).begin(), owner.size(), owner.begin());
  return owner;
}

}  // namespace quern::server
