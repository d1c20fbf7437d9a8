#pragma once

#include <cstdlib>

#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/gpu_backend.h"
#include "engine/harness.h"

namespace quern::test {

// gpu_emulator/module.cpp explains the numbers.
struct Emulated {
  std::string vendor = "cuda";  // for warps of 32, or "hip" for 64
  int order = 2;
  int units = 4;
  int fault = 0;
  int memory = 1 << 30;
  int slab = 1 << 30;
};

// If QUERN_TEST_GPU names a vendor, its first device takes the emulator's place.
inline std::unique_ptr<GpuBackend> emulated_gpu(const Emulated& gpu = {}) {
  const std::pair<const char*, int> settings[] = {
      {"ORDER", gpu.order}, {"UNITS", gpu.units}, {"FAULT", gpu.fault}, {"MEMORY", gpu.memory}, {"SLAB", gpu.slab}};
  const char* real = std::getenv("QUERN_TEST_GPU");
  for (const auto& [name, value] : std::span(settings).first(real != nullptr ? 0 : std::size(settings)))
    setenv((std::string("QUERN_EMULATOR_") + name).c_str(), std::to_string(value).c_str(), 1);
  const auto build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  if (real != nullptr)
    return GpuVendor(real, real == std::string("metal") ? build / "gpu-emulated" : build).make_backend(0, 1);
  return GpuVendor(gpu.vendor, build / "gpu-emulated").make_backend(0, 1);
}

// One that leaves these experts, and the ops that it lacks, to the CPU.
inline std::unique_ptr<GpuBackend> assisted_gpu(const Emulated& settings = {}, std::set<std::string> experts = {}) {
  std::unique_ptr<GpuBackend> gpu = emulated_gpu(settings);
  gpu->leave_to_host({std::move(experts), [] { return make_cpu_backend({.thread_config = {1}}); }});
  return gpu;
}

// The middle one of the rows' largest differences. Rounding can tip the choice of an expert in a few rows.
inline float typical_error(const Rows& a, const Rows& b) {
  std::vector<float> errors(a.size() / kTinyVocabulary);
  for (size_t i = 0; i < a.size(); ++i)
    errors[i / kTinyVocabulary] = std::max(errors[i / kTinyVocabulary], std::abs(a[i] - b.at(i)));
  std::ranges::sort(errors);
  return errors.at(errors.size() * 3 / 4);
}

}  // namespace quern::test
