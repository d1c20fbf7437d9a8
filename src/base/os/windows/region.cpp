#include "base/os/region.h"

#include "base/bits.h"
#include "base/error.h"
#include "base/os/windows/win32.h"

namespace quern {

// Large pages need a privilege that users lack. Committed pages count against `available_address_space`.
Region::Region(int64_t bytes, std::string_view purpose) {
  if (bytes == 0) return;
  mapping_ = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (mapping_ == nullptr) fail("not enough memory for {} ({} MiB)", purpose, ceil_div(bytes, 1 << 20));
  data_ = static_cast<uint8_t*>(mapping_);
}

Region::~Region() {
  if (mapping_ != nullptr) VirtualFree(mapping_, 0, MEM_RELEASE);
}

void Region::discard(int64_t offset, int64_t bytes) const {
  constexpr int64_t kPage = 4096;
  const int64_t first = round_up(offset, kPage);
  const int64_t size = (offset + bytes) / kPage * kPage - first;
  if (size <= 0) return;
  VirtualFree(data_ + first, size, MEM_DECOMMIT);
  if (VirtualAlloc(data_ + first, size, MEM_COMMIT, PAGE_READWRITE) == nullptr) throw std::bad_alloc();
}

}  // namespace quern
