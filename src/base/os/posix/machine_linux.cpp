#include "base/os/machine.h"

#if defined(__linux__)
#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <map>
#include <optional>
#include <string>

namespace quern {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> words_of(const fs::path& path) {
  std::ifstream file(path);
  std::vector<std::string> words;
  for (std::string word; file >> word;) words.push_back(word);
  return words;
}

// Nothing where the word is absent, or is "max" or -1, which both mean "no limit".
std::optional<int64_t> number_at(const std::vector<std::string>& words, size_t index) {
  int64_t value = -1;
  if (index < words.size()) std::from_chars(words[index].data(), words[index].data() + words[index].size(), value);
  return value >= 0 ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> number_in(const fs::path& path) { return number_at(words_of(path), 0); }

std::optional<int64_t> number_after(const fs::path& path, const std::string& label) {
  const auto words = words_of(path);
  return number_at(words, std::ranges::find(words, label) - words.begin() + 1);
}

// The folders of every control group that can limit this process: its own and their ancestors, in versions 1 and 2.
std::vector<fs::path> control_groups(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {  // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    fs::path folder = root / "sys/fs/cgroup" / line.substr(first + 1, second - first - 1);
    folders.push_back(folder);
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

std::optional<int64_t> group_quota(const fs::path& group) {
  const auto both = words_of(group / "cpu.max");
  const auto quota = both.empty() ? number_in(group / "cpu.cfs_quota_us") : number_at(both, 0);
  const auto period = both.empty() ? number_in(group / "cpu.cfs_period_us") : number_at(both, 1);
  if (!quota || period.value_or(0) == 0) return std::nullopt;
  return *quota / *period;
}

std::optional<int64_t> memory_left(const fs::path& group) {
  // The page cache counts as used but is reclaimable, so only anonymous memory is subtracted.
  const fs::path usage = group / "memory.stat";
  if (const auto limit = number_in(group / "memory.max")) return *limit - number_after(usage, "anon").value_or(0);
  if (const auto limit = number_in(group / "memory.limit_in_bytes")) {
    return *limit - number_after(usage, "total_rss").value_or(0);
  }
  return std::nullopt;
}

fs::path cpu_folder(const fs::path& root, int cpu) {
  return root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
}

// Equal for CPUs that share a unit.
std::string unit_name(const fs::path& cpu) {
  const auto words = words_of(cpu / "regs/identification/smidr_el1");
  if (words.empty()) {
    const auto cluster = words_of(cpu / "topology/cluster_id");
    return cluster.empty() ? "" : "cluster " + cluster[0];
  }
  // Bits 14 and 13 say whether the unit is shared, if the CPU knows. Bits 11 to 0 and 51 to 32 say with whom.
  const uint64_t id = std::strtoull(words[0].c_str(), nullptr, 16);
  const uint64_t sharing = id >> 13 & 3;
  const uint64_t affinity = id & 0xFFFFF00000FFF;
  const bool shared = sharing == 3 || (sharing == 0 && affinity != 0);
  return shared ? "unit " + std::to_string(affinity) : cpu.filename().string();
}

}  // namespace

int current_cpu() { return std::max(sched_getcpu(), 0); }

std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "";
}

int64_t cpu_quota(const fs::path& root) {
  int64_t cpus = std::numeric_limits<int64_t>::max();
  for (const fs::path& group : control_groups(root)) cpus = std::min(cpus, group_quota(group).value_or(cpus));
  return cpus;
}

ArmFeatures arm_features() {
#if defined(__aarch64__)
  // The kernel's numbers for these, which older C libraries have no names for.
  const auto has = [](int word, int bit) { return (getauxval(word) >> bit & 1) != 0; };
  return {has(AT_HWCAP, 20), has(AT_HWCAP2, 13), has(AT_HWCAP2, 23), has(AT_HWCAP2, 37)};
#else
  return {};
#endif
}

std::vector<int> matrix_unit_of_each_cpu(const fs::path& root) {
  std::map<std::string, int> numbers;
  std::vector<int> units;
  std::error_code unreadable;
  for (int cpu = 0; cpu == 0 || fs::exists(cpu_folder(root, cpu), unreadable); ++cpu)
    units.push_back(numbers.emplace(unit_name(cpu_folder(root, cpu)), numbers.size()).first->second);
  return units;
}

int64_t available_address_space(const fs::path& root) {
  int64_t bytes = std::numeric_limits<int64_t>::max();
  for (const auto& [resource, label] : {std::pair(RLIMIT_AS, "VmSize:"), std::pair(RLIMIT_DATA, "VmData:")}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > std::numeric_limits<int64_t>::max()) continue;
    const int64_t used = number_after(root / "proc/self/status", label).value_or(0) * 1024;
    bytes = std::min(bytes, static_cast<int64_t>(limit.rlim_cur) - used);
  }
  return std::max<int64_t>(bytes, 0);
}

int64_t available_memory(const fs::path& root) {
  const auto kib = number_after(root / "proc/meminfo", "MemAvailable:");
  int64_t bytes = kib ? *kib * 1024 : std::numeric_limits<int64_t>::max();
  for (const fs::path& group : control_groups(root)) bytes = std::min(bytes, memory_left(group).value_or(bytes));
  return std::clamp<int64_t>(bytes, 0, available_address_space(root));
}

void return_large_blocks() {
#ifdef M_MMAP_THRESHOLD
  // Left to itself, glibc raises this after a large request, and each thread then keeps the most that it ever used.
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
#endif
}

}  // namespace quern
#endif
