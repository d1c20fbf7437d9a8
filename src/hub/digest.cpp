#include "hub/digest.h"

#include <openssl/evp.h>

#include "base/error.h"

namespace quern::hub {

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit_ex(context_.get(), kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    fail("OpenSSL cannot compute {}", kind == Kind::kSha1 ? "SHA-1" : "SHA-256");
  }
}

Digest Digest::of(const RemoteFile& file) {
  Digest digest(file.has_git_hash() ? Kind::kSha1 : Kind::kSha256);
  if (file.has_git_hash()) digest.add(fmt::format("blob {}", file.size) + '\0');
  return digest;
}

void Digest::add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Digest::finish() {
  unsigned char bytes[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), bytes, &size);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", bytes[i]);
  return hex;
}

}  // namespace quern::hub
