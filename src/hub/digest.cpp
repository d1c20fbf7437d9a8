#include "hub/digest.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <fstream>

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

void Digest::add_file(const std::filesystem::path& path, const std::function<void(int64_t)>& on_progress) {
  std::ifstream file(path, std::ios::binary);
  std::string buffer(1 << 20, '\0');
  for (int64_t done = 0; file.read(buffer.data(), std::ssize(buffer)).gcount() > 0; on_progress(done += file.gcount()))
    add(std::string_view(buffer).substr(0, file.gcount()));
}

std::string Digest::finish() {
  unsigned char bytes[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), bytes, &size);
  return fmt::format("{:02x}", fmt::join(bytes, bytes + size, ""));
}

}  // namespace quern::hub
