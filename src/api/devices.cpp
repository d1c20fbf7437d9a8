#include "api/devices.h"

#include <algorithm>

#include "backends/compare_ops.h"
#include "backends/gpu/gpu_backend.h"
#include "backends/split_backend.h"
#include "base/error.h"

namespace quern {
namespace {

// A few tokens more than the narrow kernel takes, so that both run.
void check_against_cpu(Backend& gpu, const CpuOptions& cpu) {
  std::string wrong;
  for (const OpDifference& difference : compare_ops(gpu, *make_cpu_backend({.crew = {1}, .isa = cpu.isa}), 9)) {
    if (!difference.agrees()) wrong += (wrong.empty() ? "" : ", ") + difference.op;
  }
  if (!wrong.empty()) fail("it differs from the CPU in these ops: {}", wrong);
}

bool fits(const Program& program, const Backend& gpu, const EngineOptions& engine) {
  try {
    plan_capacity(program, gpu, engine);
    return true;
  } catch (const Error&) {
    return false;  // any other fault will be met again on the CPU
  }
}

std::unique_ptr<Backend> share_layers(const Program& program, std::unique_ptr<Backend> gpu, const DeviceOptions& device,
                                      const CpuOptions& cpu, const EngineOptions& engine) {
  const std::vector<size_t> cuts = layer_cuts(program);
  const int64_t on_cpu = std::ssize(cuts) + 1 - device.layers;
  if (on_cpu <= 0 && fits(program, *gpu, engine)) return gpu;
  const auto allowed = std::span(cuts).subspan(std::clamp<int64_t>(on_cpu - 1, 0, std::ssize(cuts)));
  const auto at =
      std::ranges::partition_point(allowed, [&](size_t op) { return !fits(cut(program, op).second, *gpu, engine); });
  if (at == allowed.end()) {
    device.warn("no layer fits in the GPU's memory, so the CPU is used");
    return make_cpu_backend(cpu);
  }
  Halves halves = cut(program, *at);
  const Capacity usual = plan_capacity(halves.second, *gpu, engine);
  return make_split_backend(std::move(halves), make_cpu_backend(cpu), std::move(gpu), usual);
}

}  // namespace

EngineOptions with_usual_context(EngineOptions engine, const Program& program) {
  constexpr int kUsualContext = 4096;
  if (engine.context == 0) engine.context = std::min<int64_t>(kUsualContext, program.trained_context);
  return engine;
}

std::unique_ptr<Backend> open_gpu(const DeviceOptions& device, const CpuOptions& cpu) {
  for (const char* name : kGpuVendors) {
    if (device.layers == 0 || (device.vendor != "auto" && device.vendor != name)) continue;
    const GpuVendor vendor(name);
    if (vendor.devices() > 0 || device.vendor == name)
      return vendor.make_backend(device.index, settled(cpu.crew).threads);
  }
  return nullptr;
}

std::unique_ptr<Backend> place(const Program& program, const DeviceOptions& device, const CpuOptions& cpu,
                               const EngineOptions& engine) {
  std::unique_ptr<Backend> gpu;
  bool suitable = false;
  try {
    gpu = open_gpu(device, cpu);
    if (gpu == nullptr) return make_cpu_backend(cpu);
    gpu->memory_need(program, {});  // names any op that is missing
    suitable = true;
    // The check has a back end of its own, which takes its graphs with it.
    check_against_cpu(*open_gpu(device, cpu), cpu);
  } catch (const Error& error) {
    if (device.vendor != "auto" && !suitable) throw;
    device.warn(fmt::format("the GPU is passed over ({}), and the CPU is used", error.what()));
    return make_cpu_backend(cpu);
  }
  return share_layers(program, std::move(gpu), device, cpu, with_usual_context(engine, program));
}

}  // namespace quern
