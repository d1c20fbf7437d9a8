// numa.h, and the part of machine.h that hwloc provides on every system.
#include <hwloc.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/os/machine.h"
#include "base/os/numa.h"

namespace quern {
namespace {

// Only NUMA nodes, cores and CPUs are discovered, which is quick. It is never freed, since threads may use it at exit.
hwloc_topology_t topology() {
  static hwloc_topology* const loaded = [] {
    hwloc_topology_t made = nullptr;
    if (hwloc_topology_init(&made) != 0) fail("cannot start hwloc: {}", std::strerror(errno));
    hwloc_topology_set_all_types_filter(made, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_io_types_filter(made, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(made, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    // A NUMA node hangs from a group of its CPUs. Without groups, every node would seem near to all.
    hwloc_topology_set_type_filter(made, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    // That component would run this thread on every CPU in turn.
    hwloc_topology_set_components(made, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    // A container may be given other CPUs later.
    hwloc_topology_set_flags(made, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(made) != 0) fail("cannot read the CPU topology: {}", std::strerror(errno));
    return made;
  }();
  return loaded;
}

using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

// A failure leaves the thread where it is. macOS has no affinity, and on Linux the CPUs may have been taken away.
void set_affinity(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  const CpuSet set(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!set) return;
  for (const int cpu : cpus) hwloc_bitmap_set(set.get(), cpu);
  hwloc_set_cpubind(topology(), set.get(), HWLOC_CPUBIND_THREAD);
}

}  // namespace

std::vector<int> allowed_cpus() {
  const CpuSet set(hwloc_bitmap_dup(hwloc_topology_get_topology_cpuset(topology())), hwloc_bitmap_free);
  if (!set) throw std::bad_alloc();
  hwloc_get_cpubind(topology(), set.get(), HWLOC_CPUBIND_THREAD);  // a system with no affinity leaves all CPUs set
  std::vector<int> cpus;
  for (int cpu = -1; (cpu = hwloc_bitmap_next(set.get(), cpu)) >= 0;) cpus.push_back(cpu);
  return cpus;
}

int default_threads(const std::vector<int>& cpus, const std::filesystem::path& root) {
  std::set<int> cores;  // each by its first CPU
  for (const int cpu : cpus) {
    hwloc_obj_t unit = hwloc_get_pu_obj_by_os_index(topology(), cpu);
    const hwloc_obj* core =
        unit != nullptr ? hwloc_get_ancestor_obj_by_type(topology(), HWLOC_OBJ_CORE, unit) : nullptr;
    cores.insert(core != nullptr ? hwloc_bitmap_first(core->cpuset) : cpu);
  }
  return std::max<int64_t>(std::min<int64_t>(std::ssize(cores), cpu_quota(root)), 1);
}

ScopedAffinity::ScopedAffinity(const std::vector<int>& cpus) {
  if (!cpus.empty()) before_ = allowed_cpus();
  set_affinity(cpus);
}

// NOLINTNEXTLINE(bugprone-exception-escape): if there is anything to restore, the topology has been loaded
ScopedAffinity::~ScopedAffinity() { set_affinity(before_); }

std::vector<NumaNode> numa_nodes(const std::vector<int>& cpus) {
  std::vector<NumaNode> nodes;
  std::set<int> left(cpus.begin(), cpus.end());
  // Several nodes may be near the same CPUs, such as a memory expander's. The first is their ordinary memory.
  for (hwloc_obj_t node = nullptr; (node = hwloc_get_next_obj_by_type(topology(), HWLOC_OBJ_NUMANODE, node));) {
    NumaNode found = {static_cast<int>(node->os_index)};
    for (const int cpu : cpus) {
      if (hwloc_bitmap_isset(node->cpuset, cpu) != 0 && left.erase(cpu) != 0) found.cpus.push_back(cpu);
    }
    if (!found.cpus.empty()) nodes.push_back(std::move(found));
  }
  return nodes;
}

// A failure, as in a container that forbids the call, leaves the pages to the system's own policy.
void prefer_node(void* data, int64_t bytes, const NumaNode& node) {
  const hwloc_obj* object = hwloc_get_numanode_obj_by_os_index(topology(), node.id);
  if (object != nullptr)
    hwloc_set_area_membind(topology(), data, bytes, object->nodeset, HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET);
}

}  // namespace quern
