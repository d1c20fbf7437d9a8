#pragma once

#include <cstdlib>

#include "backends/gpu/gpu_backend.h"
#include "engine/harness.h"

namespace quern::test {

// `vendor` is "cuda" for warps of 32 or "hip" for 64. gpu_emulator/module.cpp explains the numbers.
inline std::unique_ptr<Backend> emulated_gpu(const std::string& vendor = "cuda", int order = 2, int fault = 0) {
  setenv("QUERN_EMULATOR_ORDER", std::to_string(order).c_str(), 1);
  setenv("QUERN_EMULATOR_FAULT", std::to_string(fault).c_str(), 1);
  const auto build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  return GpuVendor(vendor, build / "gpu-emulated").make_backend(0, 1);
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
