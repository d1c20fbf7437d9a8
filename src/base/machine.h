// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace quern {

// One thread for each physical core in the affinity mask, and no more than the control group's quota.
int default_threads();
// The same for the CPUs `allowed`, with /proc and /sys looked up under `root`.
int default_threads(const std::vector<int>& allowed, const std::filesystem::path& root);

// Bytes that can be taken without swapping or passing the control group's limit.
int64_t available_memory(const std::filesystem::path& root = "/");

}  // namespace quern
