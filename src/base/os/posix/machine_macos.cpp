#include "base/os/machine.h"

#if defined(__APPLE__)
#include <mach/mach.h>
#include <pthread.h>
#include <sys/sysctl.h>

#include <algorithm>

namespace quern {
namespace {

// 0 if the system has no such value. Values of 32 bits fill the low half.
int64_t number_named(const std::string& name) {
  int64_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name.c_str(), &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

int current_cpu() {
  size_t cpu = 0;
  pthread_cpu_number_np(&cpu);
  return static_cast<int>(cpu);
}

std::string cpu_name() {
  char name[128] = {};
  size_t size = sizeof name - 1;
  sysctlbyname("machdep.cpu.brand_string", name, &size, nullptr, 0);
  return name;
}

int64_t cpu_quota(const std::filesystem::path& /*root*/) { return INT64_MAX; }

// Apple's CPUs have SME without SVE, so no kernel uses an SVE instruction outside streaming mode.
ArmFeatures arm_features() {
  const auto has = [](const std::string& name) { return number_named("hw.optional.arm.FEAT_" + name) != 0; };
  return {has("DotProd"), has("I8MM"), has("SME"), has("SME2")};
}

// The cores that share an L2 cache share a unit. CPUs are numbered from the slowest kind, the last level.
std::vector<int> matrix_unit_of_each_cpu(const std::filesystem::path& /*root*/) {
  std::vector<int> units;
  for (int64_t level = number_named("hw.nperflevels") - 1; level >= 0; --level) {
    const std::string prefix = "hw.perflevel" + std::to_string(level);
    const int64_t cpus = number_named(prefix + ".logicalcpu");
    const int64_t cluster = std::max<int64_t>(number_named(prefix + ".cpusperl2"), 1);
    const int first = units.empty() ? 0 : units.back() + 1;
    for (int64_t cpu = 0; cpu < cpus; ++cpu) units.push_back(first + cpu / cluster);
  }
  if (units.empty()) units.push_back(0);
  return units;
}

// macOS does not hold mappings to these limits.
int64_t available_address_space(const std::filesystem::path& /*root*/) { return INT64_MAX; }

int64_t available_memory(const std::filesystem::path& /*root*/) {
  static const mach_port_t host = mach_host_self();
  vm_statistics64_data_t pages = {};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) != KERN_SUCCESS)
    return number_named("hw.memsize") / 2;
  // The file cache and purgeable memory are reclaimable.
  return (int64_t{pages.free_count} + pages.external_page_count + pages.purgeable_count) * number_named("hw.pagesize");
}

// The allocator does so already.
void return_large_blocks() {}

}  // namespace quern
#endif
