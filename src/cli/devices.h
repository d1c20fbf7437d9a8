// Chooses where a model runs.
#pragma once

#include <limits>

#include "backends/cpu/cpu_backend.h"
#include "cli/flags.h"
#include "engine/engine.h"

namespace quern::cli {

struct DeviceOptions {
  std::string vendor = "auto";  // or "none", "cuda" or "hip"
  int index = 0;
  int layers = std::numeric_limits<int>::max();  // the most on the GPU, from the last; the head counts as one
};

// --device, --list-devices and -ngl
void add_device_flags(Flags& flags, DeviceOptions& device);

// Null if none is wanted, or if any would do and there is none.
std::unique_ptr<Backend> open_gpu(const DeviceOptions& device, const CpuOptions& cpu);

// The GPU for as many layers as are wanted and fit, if it passes its check; and the CPU for the rest.
std::unique_ptr<Backend> place(const Program& program, const DeviceOptions& device, const CpuOptions& cpu,
                               const EngineOptions& engine);

}  // namespace quern::cli
