// Chooses where a model runs.
#pragma once

#include <functional>
#include <limits>

#include "backends/cpu/cpu_backend.h"
#include "engine/engine.h"

namespace quern {

inline constexpr const char* kGpuVendors[] = {"cuda", "hip"};

struct DeviceOptions {
  std::string vendor = "auto";  // or "none", "cuda" or "hip"
  int index = 0;
  int layers = std::numeric_limits<int>::max();  // the most on the GPU, from the last; the head counts as one
  std::function<void(const std::string&)> warn = [](const std::string&) {};  // told why a GPU is passed over
};

// For sharing out memory before the engine has chosen a context, if none was asked for.
EngineOptions with_usual_context(EngineOptions engine, const Program& program);

// Null if none is wanted, or if any would do and there is none.
std::unique_ptr<Backend> open_gpu(const DeviceOptions& device, const CpuOptions& cpu);

// The GPU for as many layers as are wanted and fit, if it passes its check; and the CPU for the rest.
std::unique_ptr<Backend> place(const Program& program, const DeviceOptions& device, const CpuOptions& cpu,
                               const EngineOptions& engine);

}  // namespace quern
