// Chooses where a model runs.
#pragma once

#include <functional>
#include <limits>

#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/gpu_backend.h"
#include "engine/engine.h"

namespace quern {

inline constexpr const char* kGpuVendors[] = {"cuda", "hip", "metal", "vulkan"};

// Sends the experts whose tensors' names match to the CPU, or keeps them with their layer.
struct TensorRule {
  std::string pattern;
  bool to_cpu = true;
};

struct DeviceOptions {
  std::string vendor = "auto";  // or "none", or one of kGpuVendors
  std::vector<int> indices;     // empty for all the vendor's best kind of device
  int main_gpu = 0;             // among those; it takes a model that fits on it
  bool main_gpu_only = false;
  std::vector<float> split;                      // each device's share of the layers; empty to go by their free memory
  int layers = std::numeric_limits<int>::max();  // the most on GPUs, from the last; the head counts as one
  int cpu_expert_layers = 0;                     // the experts of this many first layers stay on the CPU
  std::vector<TensorRule> tensor_rules;
  std::function<void(const std::string&)> warn = [](const std::string&) {};  // told why a GPU is passed over
};

// For sharing out memory before the engine has chosen a context, if none was asked for.
EngineOptions with_default_context(EngineOptions engine, const Program& program);

// Whether `open_gpus` would try any.
bool has_gpu(const DeviceOptions& device);
// Empty if none is wanted, or if any would do and there is none.
std::vector<std::unique_ptr<GpuBackend>> open_gpus(const DeviceOptions& device, const CpuOptions& cpu);

struct Placement {
  std::unique_ptr<Backend> backend;
  int gpu_layers = 0;  // the head counts as one
};

// The GPUs for as much of the model as is wanted and fits, if they pass their check; and the CPU for the rest.
Placement place(const Program& program, const DeviceOptions& device, const CpuOptions& cpu,
                const EngineOptions& engine);

}  // namespace quern
