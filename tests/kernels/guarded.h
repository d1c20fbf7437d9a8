// Shared by the kernel tests.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <vector>

#include "base/bits.h"
#include "kernels/isas.h"
#include "support/testing.h"

namespace quern::test {

// An array that ends where the memory does, so that any access past it faults.
template <class T>
class Guarded {
 public:
  explicit Guarded(size_t count)
      : count_(count), page_(getpagesize()), bytes_(round_up(count * sizeof(T), page_) + 2 * page_) {
    mapping_ = static_cast<uint8_t*>(mmap(nullptr, bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(mapping_ + page_, bytes_ - 2 * page_, PROT_READ | PROT_WRITE);
  }
  explicit Guarded(const std::vector<T>& values) : Guarded(values.size()) { std::ranges::copy(values, data()); }
  ~Guarded() { munmap(mapping_, bytes_); }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  T* data() const { return reinterpret_cast<T*>(mapping_ + bytes_ - page_) - count_; }
  std::vector<T> values() const { return {data(), data() + count_}; }

 private:
  size_t count_;
  size_t page_;
  size_t bytes_;
  uint8_t* mapping_;
};

inline std::vector<float> random_floats(std::mt19937& random, size_t count, float spread = 1) {
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> floats(count);
  for (float& value : floats) value = normal(random);
  return floats;
}

inline std::vector<uint32_t> bits_of(const std::vector<float>& floats) {
  std::vector<uint32_t> bits(floats.size());
  std::ranges::transform(floats, bits.begin(), std::bit_cast<uint32_t, float>);
  return bits;
}

// Calls `compute(kernels)` for every ISA, expects the same bits of all, and returns them.
template <class Compute>
std::vector<float> on_every_isa(const Compute& compute) {
  std::vector<float> portable = compute(cpu::isas()[0].kernels());
  for (const cpu::Isa& isa : cpu::testable_isas()) {
    if (isa.name == "portable") continue;
    EXPECT_EQ(bits_of(compute(isa.kernels())), bits_of(portable)) << isa.name;
  }
  return portable;
}

}  // namespace quern::test
