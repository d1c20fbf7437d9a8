// The sampling settings that a model's makers advise, in its `general.sampling` keys.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "engine/sampler.h"
#include "runtime/model.h"

namespace quern {

// The key of the samplers' order, without its prefix.
inline constexpr std::string_view kSamplerOrderKey = "sequence";

// A setting that is a float or an int.
struct SamplingSetting {
  std::string_view key;  // under which a model file may give it, if any
  const char* flag;
  const char* help;
  float SamplingOptions::* real = nullptr;
  int SamplingOptions::* integer = nullptr;
  int min = std::numeric_limits<int>::min();
};
std::span<const SamplingSetting> sampling_settings();

// Takes all of the file's keys but those in `overridden`.
void take_advised_sampling(const Model& model, const std::set<std::string>& overridden,
                           const std::function<void(std::string_view)>& warn, SamplingOptions& sampling);

}  // namespace quern
