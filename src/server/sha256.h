#pragma once

#include <openssl/sha.h>

#include <array>
#include <string_view>

#include "server/http_error.h"

namespace quern::server {

using Sha256 = std::array<uint8_t, SHA256_DIGEST_LENGTH>;

inline Sha256 sha256(std::string_view text) {
  Sha256 digest = {};
  if (SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(), digest.data()) == nullptr)
    throw HttpError(500, "OpenSSL cannot compute SHA-256");
  return digest;
}

}  // namespace quern::server
