#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "program/backend.h"

namespace quern {

namespace gpu {
struct Module;
}

// The GPUs of one vendor, through its module.
class GpuVendor {
 public:
  // `name` is "cuda" or "hip". Without a `folder`, the module is looked for beside the program and where libraries are.
  explicit GpuVendor(std::string name, const std::filesystem::path& folder = {});

  const std::string& name() const { return name_; }
  int devices() const { return devices_; }
  // If there are none.
  const std::string& reason() const { return reason_; }

  // `threads` pack weights and look up embeddings.
  std::unique_ptr<Backend> make_backend(int device, int threads) const;

 private:
  std::string name_;
  const gpu::Module* module_ = nullptr;
  int devices_ = 0;
  std::string reason_;
};

}  // namespace quern
