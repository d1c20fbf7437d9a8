// What the devices of Vulkan and Metal share.
#pragma once

#include <cstdio>
#include <exception>
#include <string>

#include "backends/gpu/shaders/module/dispatches.h"

namespace quern::gpu {

class ShaderDevice : public Device {
 public:
  void enter() override {}
  const DeviceInfo& info() const override { return info_; }

 protected:
  void describe(const char* name, int64_t total_bytes, int64_t max_allocation) {
    std::snprintf(info_.name, sizeof info_.name, "%s", name);
    info_.warp_lanes = kShaderWarpLanes;
    info_.multiprocessors = 64;    // neither interface says, and this only bounds attention's grid
    info_.shared_bytes = 1 << 20;  // no shader's shared memory depends on the launch
    info_.total_bytes = total_bytes;
    info_.max_allocation = max_allocation;
    info_.plain_matmuls = true;
  }

  // The first fault is kept, and no exception leaves the module.
  template <class Work>
  void attempt(const Work& work) {
    try {
      if (fault_.empty()) work();
    } catch (const std::exception& error) {
      fault_ = error.what();
    }
  }
  const char* fault() const { return fault_.empty() ? nullptr : fault_.c_str(); }

 private:
  DeviceInfo info_ = {};
  std::string fault_;
};

}  // namespace quern::gpu
