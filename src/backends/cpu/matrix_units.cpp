#include "backends/cpu/matrix_units.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/kernels.h"

namespace quern::cpu {
namespace {

// A lease outlasts this many products without use. So a unit stays with one thread, whose share of the work can then
// follow its speed, but passes on if that thread has moved away or has no use for it.
constexpr uint64_t kLeaseProducts = 8;
// The first try pays for cold caches.
constexpr int kFirstTries = 2;
// The slower way is tried again so rarely that it takes at most one part in this many of the time.
constexpr float kPatience = 128;

// Sizes that are within a factor of two count as one shape.
constexpr int kSizes = 9;
constexpr int kShapes = kTypeNumbers * kSizes * kSizes;
int size_class(int size) { return std::min<int>(std::bit_width(size - 1U), kSizes - 1); }

}  // namespace

MatrixUnits::MatrixUnits(std::vector<int> unit_of_cpu, int threads)
    : unit_of_cpu_(std::move(unit_of_cpu)),
      records_(threads * kShapes),
      leases_(std::ranges::max(unit_of_cpu_) + 1),
      product_(kLeaseProducts + 1) {}

bool MatrixUnits::Record::wants_unit() const {
  if (tries[1] < kFirstTries) return true;
  if (tries[0] < kFirstTries) return false;
  const auto [slower, faster] = std::minmax(rates[0], rates[1]);
  const bool try_loser = since_loser * slower >= kPatience * faster;
  return (rates[1] > rates[0]) != try_loser;
}

MatrixUnits::Record& MatrixUnits::record_of(int thread, PatchShape shape) {
  const int type = static_cast<int>(shape.type);
  return records_[thread * kShapes + (type * kSizes + size_class(shape.rows)) * kSizes + size_class(shape.tokens)];
}

bool MatrixUnits::take(int thread, int cpu, PatchShape shape) {
  if (cpu >= std::ssize(unit_of_cpu_) || !record_of(thread, shape).wants_unit()) return false;
  std::atomic<uint64_t>& lease = leases_[unit_of_cpu_[cpu]];
  const uint64_t mine = product_ << 16 | thread;
  uint64_t seen = lease.load(std::memory_order_relaxed);
  if (seen == mine) return true;
  const bool free = static_cast<int>(seen & 0xFFFF) == thread || (seen >> 16) + kLeaseProducts < product_;
  return free && lease.compare_exchange_strong(seen, mine, std::memory_order_relaxed);
}

void MatrixUnits::record(int thread, PatchShape shape, bool on_unit, double multiply_adds_per_second) {
  Record& known = record_of(thread, shape);
  const int way = on_unit ? 1 : 0;
  const bool was_loser = known.rates[way] < known.rates[1 - way];
  known.since_loser = was_loser ? 0 : std::min(known.since_loser + 1, 0xFFFF);
  // An interruption can only make a patch slower, so a rate rises at once and falls slowly.
  known.rates[way] = std::max<float>(multiply_adds_per_second, 0.9F * known.rates[way]);
  known.tries[way] = std::min(known.tries[way] + 1, kFirstTries);
}

}  // namespace quern::cpu
