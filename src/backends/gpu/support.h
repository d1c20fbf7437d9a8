// What programs can ask for that the GPU's kernels cannot do.
#pragma once

#include <optional>
#include <string_view>

#include "backends/gpu/host_experts.h"

namespace quern::gpu {

// Names the first such feature. Limits on sizes are checked where the stages are made.
std::optional<std::string_view> missing_feature(const Program& program, const Capacity& capacity,
                                                const HostExpertOptions& on_host = {});

}  // namespace quern::gpu
