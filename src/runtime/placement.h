// Shares a model's layers and experts among the CPU and some GPUs.
#pragma once

#include "runtime/devices.h"

namespace quern {

// The CPU takes the first layers and the GPUs the others, in their order. `engine` has the context that must fit.
// Fails, naming it, if the model has an op that the GPUs lack.
Placement place_layers(const Program& program, std::vector<std::unique_ptr<GpuBackend>> gpus,
                       const DeviceOptions& device, const CpuOptions& cpu, const EngineOptions& engine);

}  // namespace quern
