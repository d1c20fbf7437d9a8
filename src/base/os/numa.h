// Machines whose memory is nearer to some CPUs than to others. topology.cpp defines these.
#pragma once

#include <cstdint>
#include <vector>

namespace quern {

struct NumaNode {
  int id = 0;
  std::vector<int> cpus;
};

// The nodes that are nearest to any of `cpus`, each with its part of them.
std::vector<NumaNode> numa_nodes(const std::vector<int>& cpus);

// Pages of this range that are not yet touched will come from that node, for as long as it has any free.
void prefer_node(void* data, int64_t bytes, const NumaNode& node);

}  // namespace quern
