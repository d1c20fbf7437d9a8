#include "backends/cpu/matrix_units.h"

#include <algorithm>
#include <bit>

#include "backends/cpu/kernels.h"

namespace quern::cpu {
namespace {

// A lease expires after this many matmuls without use. So a unit stays with one thread, whose share of the work can
// then follow its speed, but passes on if that thread has migrated or does not use it.
constexpr uint64_t kLeaseMatmuls = 8;
// The first try pays for cold caches.
constexpr int kFirstTries = 2;
// The slower way is tried again so rarely that it takes at most one part in this many of the time.
constexpr float kPatience = 128;

// A core counts as slower than another below this share of its rate, which noise does not reach.
constexpr float kSlower = 0.7F;

// Sizes that are within a factor of two count as one shape.
constexpr int kSizes = 9;
constexpr int kShapes = kTypeNumbers * kSizes * kSizes;
int size_class(int size) { return std::min<int>(std::bit_width(size - 1U), kSizes - 1); }

}  // namespace

MatrixUnits::MatrixUnits(std::vector<int> unit_of_cpu, int threads)
    : unit_of_cpu_(std::move(unit_of_cpu)),
      records_(threads * kShapes),
      units_(std::ranges::max(unit_of_cpu_) + 1),
      matmul_(kLeaseMatmuls + 1) {}

bool MatrixUnits::Record::wants_unit() const {
  if (tries[1] < kFirstTries) return true;
  if (tries[0] < kFirstTries) return false;
  const auto [slower, faster] = std::minmax({rates[0].load(), rates[1].load()});
  const bool try_loser = since_retry * slower >= kPatience * faster;
  return (rates[1] > rates[0]) != try_loser;
}

MatrixUnits::Record& MatrixUnits::record_of(int thread, MacroTileShape shape) {
  const int type = static_cast<int>(shape.type);
  return records_[thread * kShapes + (type * kSizes + size_class(shape.rows)) * kSizes + size_class(shape.tokens)];
}

void MatrixUnits::begin_matmul() {
  for (Unit& unit : units_) {
    if (unit.successor >= 0) unit.lease = matmul_ << 16 | unit.successor.exchange(-1);
  }
  ++matmul_;
}

bool MatrixUnits::take(int thread, int cpu, MacroTileShape shape) {
  if (given_up_ || cpu >= std::ssize(unit_of_cpu_) || !record_of(thread, shape).wants_unit()) return false;
  Unit& unit = units_[unit_of_cpu_[cpu]];
  const uint64_t mine = matmul_ << 16 | thread;
  uint64_t seen = unit.lease;
  if (seen == mine) return true;
  const int holder = seen & 0xFFFF;
  if (holder == thread || (seen >> 16) + kLeaseMatmuls < matmul_) return unit.lease.compare_exchange_strong(seen, mine);
  const Record& own = record_of(thread, shape);
  if (own.tries[0] == kFirstTries && own.rates[0] < kSlower * record_of(holder, shape).rates[0])
    unit.successor = thread;
  return false;
}

void MatrixUnits::record(int thread, MacroTileShape shape, bool on_unit, double multiply_adds_per_second) {
  Record& known = record_of(thread, shape);
  const int way = on_unit ? 1 : 0;
  const bool was_loser = known.rates[way] < known.rates[1 - way];
  known.since_retry = was_loser ? 0 : std::min(known.since_retry + 1, 0xFFFF);
  // An interruption can only make a macro tile slower, so a rate rises at once and falls slowly.
  known.rates[way] = std::max<float>(multiply_adds_per_second, 0.9F * known.rates[way]);
  known.tries[way] = std::min(known.tries[way] + 1, kFirstTries);
}

}  // namespace quern::cpu
