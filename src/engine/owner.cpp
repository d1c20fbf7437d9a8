#include "engine/owner.h"

#include <openssl/sha.h>

#include <algorithm>
#include <vector>

namespace quern {

Owner with_adapters(Owner owner, std::span<const float> scales) {
  if (scales.empty()) return owner;
  std::vector<uint8_t> bytes(owner.begin(), owner.end());
  for (const std::byte byte : std::as_bytes(scales)) bytes.push_back(static_cast<uint8_t>(byte));
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest = {};
  SHA256(bytes.data(), bytes.size(), digest.data());
  std::copy_n(digest.begin(), owner.size(), owner.begin());
  return owner;
}

}  // namespace quern
