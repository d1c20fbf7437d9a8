#include "backends/cpu/cpu_backend.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "backends/cpu/ops/stage.h"
#include "backends/cpu/peak_rates.h"
#include "base/error.h"
#include "base/os/machine.h"
#include "base/turns.h"
#include "program/passes.h"

namespace quern {
namespace cpu {
namespace {

// A program with its stages.
struct Plan {
  Plan(const Program& program, const Capacity& capacity, const Kernels& kernels, ThreadPool& pool)
      : workspace(program, capacity, kernels, pool), passes(program), profile(program.ops.size()) {
    for (const Op& op : program.ops)
      stages.push_back(std::visit([&](const auto& known) { return make_stage(known, workspace); }, op));
  }

  void run(OpRange ops) {
    auto [first, end] = ops;
    using Clock = std::chrono::steady_clock;
    for (auto start = Clock::now(); first < end; ++first) {
      const WorkDone done = stages[first]->run();
      const auto now = Clock::now();
      profile[first].seconds += std::chrono::duration<double>(now - std::exchange(start, now)).count();
      profile[first].bytes += done.bytes;
      profile[first].multiply_adds += done.multiply_adds;
      profile[first].float_multiply_adds += done.float_multiply_adds;
    }
  }

  Workspace workspace;
  Passes passes;
  std::vector<std::unique_ptr<Stage>> stages;
  std::vector<OpCost> profile;
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const CpuOptions& options)
      : isa_(best_isa(options.isa)),
        threads_(resolve_threads(options.thread_config).threads),
        shared_pool_(options.pool ? options.pool : make_cpu_threads(options)),
        pool_(*shared_pool_),
        input_sums_(options.input_sums),
        turns_(options.turns),
        free_memory_(options.free_memory) {}

  std::string description() const override {
    return fmt::format("CPU, {} kernels, {} thread{}", isa_.name, threads_, threads_ == 1 ? "" : "s");
  }

  MemoryNeed memory_need(const Program& program, const Capacity& capacity) const override {
    return Plan(program, capacity, isa_.kernels(), pool_).workspace.memory_need();
  }
  int64_t free_memory() const override { return free_memory_ ? *free_memory_ : available_memory(); }

  void load(const Program& program, const Capacity& capacity) override {
    Turns::Clock::duration loading_time{};  // an account of its own, or the first steps would have to make up for it
    const Turns::Turn turn(turns_.get(), loading_time);
    plan_ = std::make_unique<Plan>(program, capacity, isa_.kernels(), pool_);
    plan_->workspace.allocate();
    plan_->workspace.input_sums = input_sums_;
  }

  Logits run(const Step& step) override {
    const Turns::Turn turn(turns_.get(), time_used_);
    Workspace& work = plan_->workspace;
    pool_.use_config(step.tokens.size() > 1 ? 1 : 0);
    // Only for the step, since threads that the caller starts would inherit it.
    const ScopedAffinity affinity(pool_.config().cpus_of(0));
    for (const Copy& copy : step.copies) copy_state_block(copy);
    if (step.tokens.empty()) return {};
    work.begin(step);
    for (size_t row = 0; row < step.inputs.size(); ++row)
      std::copy_n(step.inputs[row], work.program.input->width, work.buffers[*work.program.input][row]);
    const Pass& pass = plan_->passes.of(step);
    for (size_t row = 0; pass.previous && row < step.draft_inputs.size(); ++row)
      std::copy_n(step.draft_inputs[row], pass.previous->width, work.buffers[*pass.previous][row]);
    plan_->run(step.only_ops.value_or(pass.on_all));
    work.keep_wanted_rows(step);
    if (work.batch.rows() > 0 && !step.only_ops) {
      plan_->run(pass.on_wanted);
      plan_->run(pass.head);
    }
    const Rows result = work.buffers[pass.result];
    const Rows hidden = work.buffers[pass.hidden.value_or(work.program.embedding)];
    return {result.data, result.stride, static_cast<size_t>(pass.result.width), hidden.data, hidden.stride};
  }

  // Every ISA computes and lays out the same bytes. The number changes whenever a release does either differently.
  std::string state_format() const override { return "cpu 1"; }

  void save(Pool pool, int32_t id, std::span<uint8_t> bytes) const override {
    std::copy_n(plan_->workspace.state.state_block(pool, id), bytes.size(), bytes.data());
  }
  void restore(Pool pool, int32_t id, std::span<const uint8_t> bytes) override {
    std::ranges::copy(bytes, plan_->workspace.state.state_block(pool, id));
  }

  bool commits_lazily() const override { return true; }
  void discard(Pool pool, int32_t first, int32_t end) override { plan_->workspace.state.discard(pool, first, end); }

  std::vector<OpCost> take_profile() override {
    std::vector<OpCost> costs = std::exchange(plan_->profile, std::vector<OpCost>(plan_->stages.size()));
    for (size_t i = 0; i < costs.size(); ++i) costs[i].name = plan_->stages[i]->name();
    return costs;
  }

  PeakRates measure_peak_rates() override { return cpu::measure_peak_rates(isa_.kernels(), pool_); }

 private:
  void copy_state_block(const Copy& copy) {
    constexpr int64_t kPart = 64 << 10;
    const StateMemory& state = plan_->workspace.state;
    const int64_t bytes = state.state_block_bytes(copy.pool);
    pool_.for_ranges(ceil_div(bytes, kPart), [&](int64_t first, int64_t end, int /*thread*/) {
      std::memcpy(state.state_block(copy.pool, copy.to) + first * kPart,
                  state.state_block(copy.pool, copy.from) + first * kPart,
                  std::min(end * kPart, bytes) - first * kPart);
    });
  }

  const Isa& isa_;
  int threads_;
  std::shared_ptr<ThreadPool> shared_pool_;
  ThreadPool& pool_;
  InputSums* input_sums_;
  std::shared_ptr<Turns> turns_;
  Turns::Clock::duration time_used_{};
  std::optional<int64_t> free_memory_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace
}  // namespace cpu

ThreadConfig resolve_threads(ThreadConfig thread_config) {
  const std::vector<int> allowed = allowed_cpus();
  const bool placed = !thread_config.cpus.empty();
  std::erase_if(thread_config.cpus, [&](int cpu) { return !std::ranges::binary_search(allowed, cpu); });
  if (placed && thread_config.cpus.empty())
    fail("the CPU mask has none of the CPUs that this process may use, which are {}", fmt::join(allowed, ","));
  if (thread_config.threads <= 0) thread_config.threads = default_threads(placed ? thread_config.cpus : allowed);
  thread_config.spread_over(numa_nodes(allowed));
  return thread_config;
}

std::vector<std::string> isa_names() {
  std::vector<std::string> names;
  for (const cpu::Isa& isa : cpu::isas()) names.emplace_back(isa.name);
  return names;
}

std::string chosen_isa(const std::string& cap) { return std::string(cpu::best_isa(cap).name); }

std::shared_ptr<ThreadPool> make_cpu_threads(const CpuOptions& options) {
  return std::make_shared<ThreadPool>(
      std::vector{resolve_threads(options.thread_config),
                  resolve_threads(options.batch_thread_config.value_or(options.thread_config))});
}

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options) {
  return std::make_unique<cpu::CpuBackend>(options);
}

}  // namespace quern
