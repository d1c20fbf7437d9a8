#include "server/cache_owner.h"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <algorithm>

#include "server/http_error.h"

namespace quern::server {

Owner cache_owner(std::string_view key, const Field& salt) {
  // A client whose variable is unset must not come to share its prompts.
  if (salt && salt.text().empty()) salt.refuse("must not be empty");
  Owner owner = {};
  if (key.empty() && !salt) return owner;
  const std::string text = fmt::format("quern cache owner {} {}{}", key.size(), key, salt ? salt.text() : "");
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest = {};
  if (SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(), digest.data()) == nullptr)
    throw HttpError(500, "OpenSSL cannot compute SHA-256");
  std::copy_n(digest.begin(), owner.size(), owner.begin());
  return owner;
}

}  // namespace quern::server
