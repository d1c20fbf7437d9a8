#pragma once

#include <cstdint>
#include <map>
#include <utility>

namespace quern::gpu {

// Finds the allocation that an address lies in. A `Block` has its `bytes`.
template <class Block>
class AddressMap : public std::map<const void*, Block> {
 public:
  // The block, or null, and the address's offset in it.
  std::pair<const Block*, int64_t> locate(const void* address) const {
    auto found = this->upper_bound(address);
    if (found == this->begin()) return {};
    --found;
    const uint64_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(found->first);
    if (offset >= static_cast<uint64_t>(found->second.bytes)) return {};
    return {&found->second, offset};
  }
};

}  // namespace quern::gpu
