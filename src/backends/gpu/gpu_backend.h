#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "backends/gpu/host_ops.h"

namespace quern {

namespace gpu {
struct Module;
}

class GpuBackend : public Backend {
 public:
  // Holds for the programs that are measured or loaded from now on.
  virtual void leave_to_host(HostOptions options) = 0;
  // Says what will be loaded, and roughly for what capacity. `description` then names the ops that are left to the CPU,
  // and `free_memory` allows for their state, which lies in the host's memory.
  virtual void expect(const Program& program, const Capacity& capacity) = 0;
  // Gives back all the memory that `load` took.
  virtual void unload() = 0;
};

// The GPUs of one vendor, through its module.
class GpuVendor {
 public:
  // `name` is that of a module. Without a `folder`, the module is looked for beside the program and where libraries
  // are.
  explicit GpuVendor(std::string name, const std::filesystem::path& folder = {}, bool hardware_only = false);

  const std::string& name() const { return name_; }
  int devices() const { return devices_; }
  // This many of the first are of the best kind among them. Slower ones would hold those up.
  int best_devices() const;
  // If there are none.
  const std::string& reason() const { return reason_; }
  // Whether that is a fault to report: there may be a GPU, but its driver or our module is of the wrong version.
  bool broken() const { return broken_; }

  // `threads` pack weights and look up embeddings.
  std::unique_ptr<GpuBackend> make_backend(int device, int threads) const;

 private:
  std::string name_;
  const gpu::Module* module_ = nullptr;
  int devices_ = 0;
  bool broken_ = false;
  std::string reason_;
};

}  // namespace quern
