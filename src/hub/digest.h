#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "hub/listing.h"

struct evp_md_ctx_st;

namespace quern::hub {

// A hash of bytes that arrive in pieces.
class Digest {
 public:
  enum class Kind { kSha1, kSha256 };

  explicit Digest(Kind kind);
  // One that gives the file's listed hash once all its bytes have been added.
  static Digest of(const RemoteFile& file);

  void add(std::string_view bytes);
  // Adds all that can be read of a file. `on_progress` gets the number of its bytes so far.
  void add_file(const std::filesystem::path& path, const std::function<void(int64_t)>& on_progress);
  // In lower-case hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace quern::hub
