#include "runtime/devices.h"

#include <algorithm>

#include "backends/compare_ops.h"
#include "base/error.h"
#include "runtime/placement.h"

namespace quern {
namespace {

// A few tokens more than the matvec kernel takes, so that a tiled one runs too. A driver may have to compile the
// kernels of each weight type, so only the program's are tried, and the commonest.
void check_against_cpu(GpuBackend& gpu, const Program& program, const CpuOptions& cpu) {
  std::set<WeightType> types = {WeightType::kQ4_0};
  for (const Op& op : program.ops) {
    for (const Tensor& matrix : matrices_of(op)) types.insert(matrix.type);
  }
  std::string wrong;
  for (const OpDifference& difference :
       compare_ops(gpu, *make_cpu_backend({.thread_config = {1}, .isa = cpu.isa}), 9, WeightType::kF16, types)) {
    if (!difference.agrees()) wrong += (wrong.empty() ? "" : ", ") + difference.op;
  }
  gpu.unload();
  if (!wrong.empty()) fail("{} differs from the CPU in these ops: {}", gpu.description(), wrong);
}

// Unless the user has named it, a device that cannot be used is passed over for the others.
std::vector<std::unique_ptr<GpuBackend>> open_all(const GpuVendor& vendor, const DeviceOptions& device, int threads) {
  std::vector<int> indices = device.indices;
  for (int index = 0; device.indices.empty() && index < std::max(vendor.best_devices(), 1); ++index)
    indices.push_back(index);
  if (device.main_gpu_only) {
    if (device.main_gpu >= std::ssize(indices))
      fail("-mg {} names no device; the last is {}", device.main_gpu, indices.size() - 1);
    indices = {indices[device.main_gpu]};
  }
  std::vector<std::unique_ptr<GpuBackend>> gpus;
  for (const int index : indices) {
    try {
      gpus.push_back(vendor.make_backend(index, threads));
    } catch (const Error& error) {
      if (!device.indices.empty() || (gpus.empty() && index == indices.back())) throw;
      device.warn(error.what());
    }
  }
  return gpus;
}

bool is_wanted(std::string_view vendor, const DeviceOptions& device) {
  return device.layers != 0 && (device.vendor == "auto" || device.vendor == vendor);
}

// A software device is slower than the CPU's own kernels, so it runs only when it is named.
GpuVendor vendor_for(const char* name, const DeviceOptions& device) {
  return GpuVendor(name, {}, device.vendor == "auto");
}

}  // namespace

EngineOptions with_default_context(EngineOptions engine, const Program& program) {
  constexpr int kDefaultContext = 4096;
  if (engine.context == 0) engine.context = std::min<int64_t>(kDefaultContext, program.trained_context);
  return engine;
}

bool has_gpu(const DeviceOptions& device) {
  return std::ranges::any_of(
      kGpuVendors, [&](const char* name) { return is_wanted(name, device) && vendor_for(name, device).devices() > 0; });
}

std::vector<std::unique_ptr<GpuBackend>> open_gpus(const DeviceOptions& device, const CpuOptions& cpu) {
  for (const char* name : kGpuVendors) {
    if (!is_wanted(name, device)) continue;
    const GpuVendor vendor = vendor_for(name, device);
    if (vendor.devices() > 0 || vendor.broken() || device.vendor == name)
      return open_all(vendor, device, resolve_threads(cpu.thread_config).threads);
  }
  return {};
}

Placement place(const Program& program, const DeviceOptions& device, const CpuOptions& cpu,
                const EngineOptions& engine) {
  const auto pass_over = [&](const Error& error, bool for_cpu) {
    device.warn(fmt::format("the GPU is passed over ({}), and {} used", error.what(),
                            for_cpu ? "the CPU is" : "the others are"));
  };
  if (program.is_encoder() || !program.adapters.empty()) {
    if (has_gpu(device))
      pass_over(Error(program.is_encoder() ? "it cannot run encoders" : "it cannot apply LoRA adapters"), true);
    return {make_cpu_backend(cpu)};
  }
  try {
    std::vector<std::unique_ptr<GpuBackend>> gpus = open_gpus(device, cpu);
    for (auto gpu = gpus.begin(); gpu != gpus.end();) {
      try {
        check_against_cpu(**gpu, program, cpu);
        ++gpu;
      } catch (const Error& error) {
        pass_over(error, gpus.size() == 1);
        gpu = gpus.erase(gpu);
      }
    }
    if (!gpus.empty())
      return place_layers(program, std::move(gpus), device, cpu, with_default_context(engine, program));
  } catch (const Error& error) {
    if (device.vendor != "auto") throw;
    pass_over(error, true);
  }
  return {make_cpu_backend(cpu)};
}

}  // namespace quern
