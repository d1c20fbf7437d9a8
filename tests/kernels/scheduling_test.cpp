// The scheduling policy on chips that are simulated: its own arithmetic decides, and made-up clocks measure.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "backends/cpu/kernels.h"
#include "backends/cpu/matrix_units.h"
#include "base/load_balancer.h"

namespace quern::test {
namespace {

// Rates are in bands a second.
struct Core {
  double rate;
  int unit;
};

// A matrix of 8,192 rows in Arm's bands.
constexpr int kBands = 1024;
constexpr int kBandRows = 8;

class Chip {
 public:
  Chip(std::vector<Core> cores, double unit_rate, const std::vector<int>& unit_of_cpu)
      : cores_(std::move(cores)), unit_rate_(unit_rate), units_(unit_of_cpu, cores_.size()) {
    balancer_.set_threads(cores_.size());
  }

  double settled_rate() {
    constexpr int kProducts = 150;
    double seconds = 0;
    for (int i = 0; i < kProducts; ++i) product();
    bands_on_units_ = 0;
    for (int i = 0; i < kProducts; ++i) seconds += product();
    return kProducts * kBands / seconds;
  }
  int64_t bands_on_units() const { return bands_on_units_; }

 private:
  struct Share {
    int64_t start, first, end;
  };
  struct Worker {
    double clock = 0;
    size_t turn = 0;
    int64_t claimed = 0;
  };

  // The thread whose clock is earliest moves next.
  double product() {
    const size_t count = cores_.size();
    std::vector<int64_t> done(count);
    balancer_.divide(kBands, done);
    std::vector<Share> shares(count);
    for (size_t i = 0; i < count; ++i) shares[i] = {i == 0 ? 0 : done[i - 1], i == 0 ? 0 : done[i - 1], done[i]};
    std::ranges::fill(done, 0);
    units_.begin_matmul();
    users_.clear();
    std::vector<Worker> workers(count);
    while (true) {
      const auto worker = std::ranges::min_element(
          workers, {}, [count](const Worker& one) { return std::pair(one.turn == count, one.clock); });
      if (worker->turn == count) break;
      const int thread = worker - workers.begin();
      if (worker->claimed == 0) worker->claimed = claim(thread, (thread + worker->turn) % count, shares);
      worker->turn += worker->claimed == 0 ? 1 : 0;
      const int bands = std::min<int64_t>(worker->claimed, cpu::kSumRows / kBandRows);
      if (bands > 0) worker->clock += sum_macro_tile(thread, bands);
      worker->claimed -= bands;
      done[thread] += bands;
    }
    balancer_.learn(done);
    for (const auto& [unit, threads] : users_) EXPECT_EQ(threads.size(), 1) << "threads on unit " << unit;
    return std::ranges::max(workers, {}, &Worker::clock).clock;
  }

  int64_t claim(int thread, int owner, std::vector<Share>& shares) const {
    Share& share = shares[owner];
    const int64_t left = share.end - share.first;
    if (left == 0) return 0;
    const float ratio = balancer_.speed(thread) / balancer_.speed(owner);
    const int64_t count = thread == owner ? own_claim(left) : helper_claim(left, ratio, share.first != share.start);
    if (thread == owner) share.first += count;
    if (thread != owner) share.end -= count;
    return count;
  }

  // A unit's tile takes two bands, whether or not there are two.
  double sum_macro_tile(int thread, int bands) {
    const cpu::MacroTileShape shape = {WeightType::kQ4_K, bands * kBandRows, cpu::kMacroTileTokens};
    const bool on_unit = units_.take(thread, thread, shape);
    const double exact = on_unit ? (bands + bands % 2) / unit_rate_ : bands / cores_[thread].rate;
    const double seconds = exact * std::uniform_real_distribution(0.95, 1.05)(random_);
    units_.record(thread, shape, on_unit, bands / seconds);
    if (on_unit) users_[cores_[thread].unit].insert(thread);
    bands_on_units_ += on_unit ? bands : 0;
    return seconds;
  }

  std::vector<Core> cores_;
  double unit_rate_;
  cpu::MatrixUnits units_;
  LoadBalancer balancer_;
  std::map<int, std::set<int>> users_;
  int64_t bands_on_units_ = 0;
  std::mt19937 random_{1};
};

// Each unit takes the place of the slowest core beside it. Cores of unit -1 have none, and come last.
double summed_rates(const std::vector<Core>& cores, double unit_rate) {
  double sum = 0;
  std::map<int, double> gains;
  for (const Core& core : cores) {
    sum += core.rate;
    if (core.unit >= 0) gains[core.unit] = std::max(gains[core.unit], unit_rate - core.rate);
  }
  for (const auto& [unit, gain] : gains) sum += gain;
  return sum;
}

std::vector<int> units_of(const std::vector<Core>& cores) {
  std::vector<int> units;
  for (const Core& core : cores) {
    if (core.unit >= 0) units.push_back(core.unit);
  }
  return units;
}

void expect_scaling(const std::string& name, const std::vector<Core>& all, double unit_rate) {
  double before = 0;
  for (std::vector<Core> cores; cores.size() < all.size();) {
    cores.push_back(all[cores.size()]);
    const double rate = Chip(cores, unit_rate, units_of(cores)).settled_rate();
    EXPECT_GE(rate, 0.9 * summed_rates(cores, unit_rate)) << name << " on " << cores.size() << " threads";
    EXPECT_GT(rate, before) << name << " on " << cores.size() << " threads";
    ::testing::Test::RecordProperty(name + "_percent_on_" + std::to_string(cores.size()),
                                    static_cast<int>(100 * rate / summed_rates(cores, unit_rate)));
    before = rate;
  }
}

// One thread of an M4 Pro has been reported at 109 tokens a second with i8mm, and 387 with SME2.
std::vector<Core> m4_pro() {
  std::vector<Core> cores(14, {35, -1});
  for (int i = 0; i < 10; ++i) cores[i] = {109, i % 2};
  return cores;
}

TEST(Scheduling, AnM4ProUsesAllItsCoresAndUnits) { expect_scaling("m4", m4_pro(), 387); }

TEST(Scheduling, ASnapdragonUsesAllItsCoresAndItsUnit) {
  std::vector<Core> cores(2, {100, 0});
  cores.resize(8, {55, 0});
  expect_scaling("snapdragon", cores, 250);
}

TEST(Scheduling, AUnitThatDoesNotPayIsLeftAlone) {
  expect_scaling("slow_unit", m4_pro(), 60);
  Chip chip(m4_pro(), 60, units_of(m4_pro()));
  chip.settled_rate();
  EXPECT_LT(chip.bands_on_units(), 150 * kBands / 100);
}

TEST(Scheduling, AUnitPassesOnWhenItsThreadLeaves) {
  const cpu::MacroTileShape shape = {WeightType::kQ4_0, 64, 64};
  cpu::MatrixUnits units({0, 0, 1}, 2);
  units.begin_matmul();
  EXPECT_TRUE(units.take(0, 0, shape));
  EXPECT_FALSE(units.take(1, 1, shape));
  for (int product = 0; product < 20; ++product) {
    units.begin_matmul();
    EXPECT_TRUE(units.take(0, 2, shape));
  }
  EXPECT_TRUE(units.take(1, 1, shape));
}

}  // namespace
}  // namespace quern::test
