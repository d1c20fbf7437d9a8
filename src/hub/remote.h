#pragma once

#include <filesystem>
#include <string>

#include "hub/http.h"
#include "hub/listing.h"

namespace quern::hub {

// The main branch of a repository on the hub that HF_ENDPOINT names.
class Remote {
 public:
  // An empty `token` means the environment's.
  Remote(std::string repo, const std::string& token);

  Listing list() const;

  // Goes on from whatever `partial` holds, checks the hash, and moves the file to `target`.
  void download(const std::string& path, const RemoteFile& file, const std::filesystem::path& partial,
                const std::filesystem::path& target) const;

 private:
  void wait_to_retry(const HttpReply& reply, int failures, const std::string& what) const;
  [[noreturn]] void explain(const HttpReply& reply, const std::string& what) const;

  std::string repo_;
  std::string endpoint_;
  std::string token_;
};

// The address of the next page in a Link header, or nothing.
std::string next_page(std::string_view link);

// How many seconds a reply asks the client to wait before it tries again.
std::optional<int> asked_wait(const HttpReply& reply);

// Where a request for a file of `size` bytes from `offset` on must stop, if it may not run to the end.
std::optional<int64_t> range_end(int64_t offset, int64_t size);

}  // namespace quern::hub
