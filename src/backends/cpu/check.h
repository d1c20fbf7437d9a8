// Checks and times kernels on the machine at hand.
#pragma once

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "formats/weight_type.h"

namespace quern {

struct KernelReport {
  std::string isa;
  std::string kernel;
  bool same_bits = false;  // as the portable kernel, at every size tried
  // Billions of multiply-adds or elements a second on one thread, with all data in the cache. Empty if not asked for.
  std::vector<std::pair<std::string, double>> speeds;
};

// Reports on every kernel of each ISA that this CPU has, up to the one named `cap` if that is not empty.
void check_kernels(const std::string& cap, bool timed, const std::function<void(const KernelReport&)>& report);

// Random blocks whose weights are of a sane size. With `fill`, all bytes but some of the scales' are that one.
std::vector<uint8_t> random_weights(WeightType type, int64_t count, std::mt19937& random,
                                    std::optional<uint8_t> fill = {});

}  // namespace quern
