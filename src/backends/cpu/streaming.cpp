#include "backends/cpu/streaming.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/check.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/matmul.h"
#include "backends/cpu/weights.h"
#include "base/os/machine.h"
#include "base/stopwatch.h"

namespace quern {
namespace cpu {
namespace {

constexpr int kColumns = 2048;
constexpr int64_t kMatrixBytesPerThread = 4 << 20;
// The first turns let the read tuner settle, and are not counted.
constexpr int kFirstTurns = 64;
constexpr int kTurns = 61;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// `memories` has a region of `node_bytes` for each NUMA node. They are filled with copies of one matrix.
StreamingReport measure(const TypeInfo& type, const Kernels& kernels, ThreadPool& pool,
                        const std::vector<Region>& memories, int64_t node_bytes) {
  std::mt19937 random(1);
  const std::vector<uint8_t> weights = random_weights(type.type, int64_t{kColumns} * kernels.band_rows, random);
  const PackedMatrix one_band({"", type.type, {kColumns, kernels.band_rows, 1, 1}, weights.data()}, kernels.band_rows);
  const int64_t band_bytes = one_band.band_bytes();
  std::vector<uint8_t> band(band_bytes);
  pack_band(one_band, 0, band.data());

  const int nodes = std::ssize(memories);
  const int64_t shard_bands = std::min(kMatrixBytesPerThread * pool.size() / nodes, node_bytes / 8) / band_bytes;
  const int64_t copies = node_bytes / (shard_bands * band_bytes);
  const int64_t rows = nodes * shard_bands * kernels.band_rows;
  PackedMatrix matrix({"", type.type, {kColumns, rows, 1, 1}, nullptr}, kernels.band_rows);
  auto next_copy = [&, copy = int64_t{0}]() mutable {
    matrix.shards.clear();
    for (const Region& memory : memories) matrix.shards.push_back(memory.data() + copy * shard_bands * band_bytes);
    copy = (copy + 1) % copies;
  };
  for (int64_t copy = 0; copy < copies; ++copy) {
    next_copy();
    pool.for_each(matrix.bands(), [&](int64_t i, int /*thread*/) { std::ranges::copy(band, matrix.band(i)); });
  }

  Scratch scratch(pool.size());
  Matmul matmul(kernels, pool, scratch);
  scratch.allocate();
  Input input(kernels.of(type.type), matrix);
  const Region input_memory(input.bytes(1), "a check");
  input.data = input_memory.data();
  input.tokens = 1;
  std::vector<float> floats(std::max<int64_t>(kColumns, rows));
  std::ranges::generate(floats, [&] { return std::normal_distribution<float>()(random); });
  input.set(0, floats.data());
  const Job job = {.first = {&matrix, &input}, .tokens = 1, .out = floats.data(), .out_stride = rows};

  const auto read_bands = [&](int64_t first, int64_t end, int /*thread*/) {
    for (int64_t next = 0; first < end; first = next) {
      next = std::min(end, (first / shard_bands + 1) * shard_bands);
      kernels.read_only(matrix.band(first), (next - first) * band_bytes / 64 * 64, 1);
    }
  };
  std::vector<double> rates;
  std::vector<double> read_rates;
  std::vector<double> shares;
  for (int turn = -kFirstTurns; turn < kTurns; ++turn) {
    next_copy();
    const double rate = matrix.bytes() / seconds_of([&] { matmul.run({&job, 1}); });
    if (turn < 0) continue;
    next_copy();
    read_rates.push_back(matrix.bytes() / seconds_of([&] { pool.for_ranges(matrix.bands(), read_bands); }));
    rates.push_back(rate);
    shares.push_back(rate / read_rates.back());
  }
  return {type.type, median(rates), median(read_rates), median(shares)};
}

}  // namespace
}  // namespace cpu

void measure_streaming(const std::string& cap, const std::function<void(const StreamingReport&)>& report) {
  ThreadPool pool(std::vector{resolve_threads({})});
  const ScopedAffinity affinity(pool.config().cpus_of(0));
  const std::vector<NumaNode>& nodes = pool.config().nodes;
  // Caches grow with the cores.
  const int64_t wanted = std::max<int64_t>(512 << 20, 8 * cpu::kMatrixBytesPerThread * pool.size());
  const int64_t bytes = std::max<int64_t>(std::min(wanted, available_memory() / 2), 64 << 20);
  const std::vector<int64_t> node_bytes(std::max<size_t>(nodes.size(), 1), bytes / std::max<size_t>(nodes.size(), 1));
  const std::vector<Region> memories = cpu::regions_on(nodes, node_bytes);
  for (const TypeInfo& type : all_types()) {
    if (type.decode != nullptr) report(cpu::measure(type, cpu::best_isa(cap).kernels(), pool, memories, node_bytes[0]));
  }
}

}  // namespace quern
