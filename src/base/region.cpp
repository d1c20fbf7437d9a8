#include "base/region.h"

#include <sys/mman.h>

#include "base/bits.h"
#include "base/error.h"

namespace quern {

Region::Region(int64_t bytes, std::string_view purpose) {
  if (bytes == 0) return;
  constexpr int64_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage;
  mapped_bytes_ = bytes + (huge ? kHugePage : 0);
  mapping_ = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping_ == MAP_FAILED) fail("not enough memory for {} ({} MiB)", purpose, ceil_div(bytes, 1 << 20));
  data_ = static_cast<uint8_t*>(mapping_);
  if (!huge) return;
  data_ += -reinterpret_cast<uintptr_t>(data_) % kHugePage;
#ifdef MADV_HUGEPAGE
  madvise(data_, bytes, MADV_HUGEPAGE);
#endif
}

Region::~Region() {
  if (mapping_ != nullptr) munmap(mapping_, mapped_bytes_);
}

}  // namespace quern
