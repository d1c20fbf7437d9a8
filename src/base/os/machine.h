// What this process may use of the machine. topology.cpp defines what hwloc knows, and each system has a file
// for the rest.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace quern {

// On Linux, a function that takes `root` looks for /proc and /sys under it.

// The CPUs in the calling thread's affinity mask.
std::vector<int> allowed_cpus();
// The one that the calling thread is on, or was a moment ago.
int current_cpu();
std::string cpu_name();

// How many whole CPUs the control group's quota allows; INT64_MAX if there is none.
int64_t cpu_quota(const std::filesystem::path& root = "/");
// One thread for each physical core among `cpus`, and no more than that quota.
int default_threads(const std::vector<int>& cpus = allowed_cpus(), const std::filesystem::path& root = "/");

// Keeps the calling thread on some CPUs for as long as it lives. With none, or on macOS, it does nothing.
class ScopedAffinity {
 public:
  explicit ScopedAffinity(const std::vector<int>& cpus);
  ~ScopedAffinity();
  ScopedAffinity(const ScopedAffinity&) = delete;
  ScopedAffinity& operator=(const ScopedAffinity&) = delete;

 private:
  std::vector<int> before_;
};

// What both the CPU and the operating system support. All false on other architectures.
struct ArmFeatures {
  bool dotprod = false;
  bool i8mm = false;
  bool sme = false;
  bool sme2 = false;
};
ArmFeatures arm_features();

// For each CPU by its number, the SME unit that it would use. Units are numbered from 0.
std::vector<int> matrix_unit_of_each_cpu(const std::filesystem::path& root = "/");

// Bytes that can still be mapped, touched or not, under `ulimit -v` and `ulimit -d`.
int64_t available_address_space(const std::filesystem::path& root = "/");
// Bytes that can be taken without swapping, or passing those limits or the control group's.
int64_t available_memory(const std::filesystem::path& root = "/");

// Makes `free` give large blocks straight back to the system.
void return_large_blocks();

}  // namespace quern
