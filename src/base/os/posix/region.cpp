#include "base/os/region.h"

#include <sys/mman.h>
#include <unistd.h>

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

void Region::discard(int64_t offset, int64_t bytes) const {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t first = round_up(offset, page);
  const int64_t end = (offset + bytes) / page * page;
  if (first >= end) return;
#ifdef MADV_NOHUGEPAGE
  // Linux would otherwise fill the hole again to make a huge page. Those that are whole stay huge.
  madvise(mapping_, mapped_bytes_, MADV_NOHUGEPAGE);
#endif
#ifdef __APPLE__
  // There, advice neither frees pages nor zeroes them.
  if (mmap(data_ + first, end - first, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
      MAP_FAILED) {
    throw std::bad_alloc();
  }
#else
  madvise(data_ + first, end - first, MADV_DONTNEED);
#endif
}

}  // namespace quern
