#include "backends/gpu/gpu_backend.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <tuple>

#include "backends/chain.h"
#include "backends/gpu/step_tables.h"
#include "backends/gpu/support.h"
#include "base/os/machine.h"
#include "base/os/shared_library.h"
#include "base/os/system.h"

namespace quern {
namespace gpu {
namespace {

static_assert(sizeof(Likely) == sizeof(Candidate));

// For graphs, the driver's own growth, and its rounding of our few allocations.
constexpr int64_t kReservedBytes = 256 << 20;

// A program in the device's memory, with all that its steps need.
class Loaded {
 public:
  Loaded(const Program& program, const Capacity& capacity, const HostOptions& options, Backend* cpu,
         const Plan::Site& site)
      : device_(site.device),
        plan_(program, capacity, device_.info(), options, &site),
        tables_(device_, plan_, site.pool),
        state_(device_, capacity,
               {plan_.state_block_bytes(Pool::kPages), plan_.state_block_bytes(Pool::kWindowPages),
                plan_.state_block_bytes(Pool::kSlots)}),
        group_bests_(device_, group_best_bytes(capacity), false, "the top-k search"),
        host_top_k_(device_, sizeof(Likely) * kMaxTopK * capacity.step_outputs, true, "the top-k search"),
        host_logits_(device_, bytes_of(program.logits, capacity.step_outputs), true, "logits"),
        host_embeddings_(
            device_,
            std::max(bytes_of(program.embedding, capacity.step_outputs),
                     bytes_of(hidden_for_drafts(program).value_or(program.embedding), capacity.step_outputs)),
            true, "embeddings") {
    if (plan_.exchanged_rows.stride > 0) host_ops_.emplace(program, plan_.on_host, *cpu).load(capacity);
    // Decoding should not pause for a graph.
    for (int rows = 1; rows < 2 * capacity.sequences; rows *= 2) {
      const int some = std::min(rows, capacity.sequences);
      graph_for({tables_.decode_bucket(false, some), tables_.decode_bucket(true, some), false, Passes::kLogits,
                 can_select()});
    }
    wait_for(device_);
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() { device_.forget_graphs(); }

  static int64_t group_best_bytes(const Capacity& capacity) {
    return sizeof(uint64_t) * kLogitGroups * capacity.step_outputs;
  }
  StateMemory& state() { return state_; }

  Logits run(const Step& step) {
    const auto start = std::chrono::steady_clock::now();
    for (const auto [pool, from, to] : step.copies) {
      const int64_t bytes = state_.state_block_bytes(pool);
      if (bytes > 0) device_.copy(state_.address(pool, to), state_.address(pool, from), bytes, Direction::kOnDevice);
    }
    if (host_ops_) host_ops_->copy_state(step.copies);
    if (step.tokens.empty()) return {};
    const Pass& pass = plan_.passes.of(step);
    tables_.send(step, state_, pass.on_all.first);
    const bool selects = step.top_k > 0 && step.top_k <= kMaxTopK && can_select();
    Graph& graph = graph_for({tables_.bucket(false), tables_.bucket(true), tables_.rows(true) < tables_.rows(false),
                              Passes::kind_of(step), selects});
    for (const auto [number, host_op] : graph.parts) {
      if (number) device_.replay(*number);
      if (!host_op) continue;
      wait_for(device_);
      host_ops_->run(*host_op, step, *host_op >= plan_.first_stateless, plan_.exchanged_memory.at<float>(),
                     plan_.exchanged_rows.stride);
    }
    const Logits logits = fetch(step, selects);
    graph.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    graph.steps += 1;
    graph.rows += tables_.rows(false);
    graph.wanted_rows += tables_.rows(true);
    return logits;
  }

  // Kernels run without a break, so there is an entry for each graph. Bytes are those of weights.
  std::vector<OpCost> take_profile() {
    std::vector<int> reads(plan_.costs.size());
    device_.copy(reads.data(), plan_.experts_read, reads.size() * sizeof(int), Direction::kToHost);
    device_.clear(plan_.experts_read, reads.size() * sizeof(int));
    wait_for(device_);
    std::vector<OpCost> costs;
    for (auto& [shape, graph] : graphs_) {
      if (graph.steps == 0) continue;
      costs.push_back({fmt::format("{} tokens, {} launches", shape.all.rows, graph.launches), graph.seconds,
                       graph.steps * graph.bytes,
                       graph.rows * graph.multiply_adds[0] + graph.wanted_rows * graph.multiply_adds[1]});
      graph.seconds = graph.steps = graph.rows = graph.wanted_rows = 0;
    }
    for (size_t op = 0; op < reads.size() && !costs.empty(); ++op)
      costs.back().bytes += reads[op] * plan_.costs[op].expert_bytes;
    return costs;
  }

 private:
  // Steps that are equal in this replay the same graph.
  struct Shape {
    Bucket all;
    Bucket wanted;
    bool gathers;
    Passes::Kind pass;
    bool selects;

    auto operator<=>(const Shape&) const = default;
  };

  struct Graph {
    // The device's number for some of the launches, if there are any, and the op that the host runs after them.
    struct Part {
      std::optional<int> number;
      std::optional<size_t> host_op;
    };
    std::vector<Part> parts;
    int launches = 0;
    int64_t bytes = 0;
    int64_t multiply_adds[2] = {};  // for each token, and each wanted one
    // Since the last profile.
    double seconds = 0;
    int64_t steps = 0;
    int64_t rows = 0;
    int64_t wanted_rows = 0;
  };

  bool can_select() const { return plan_.program.logits.offset == 0; }

  Graph& graph_for(const Shape& shape) {
    auto found = graphs_.find(shape);
    if (found == graphs_.end()) found = graphs_.emplace(shape, record(shape)).first;
    return found->second;
  }

  Graph record(const Shape& shape) {
    const Program& program = plan_.program;
    const Bucket& wanted = shape.wanted;
    Graph graph;
    Recording recording;
    const auto run_ops = [&](OpRange ops, bool of_wanted) {
      for (size_t op = ops.first; op < ops.end; ++op) {
        recording.begin_op(op);
        plan_.stages[op](of_wanted ? wanted : shape.all, recording);
        graph.bytes += plan_.costs[op].bytes;
        graph.multiply_adds[of_wanted ? 1 : 0] += plan_.costs[op].multiply_adds;
      }
    };
    const auto take_in = [&](int column, Value value) {
      copy_stage(plan_.host_rows_from(column), value.width, plan_.rows_of(value))(shape.all, recording);
    };

    const Pass& pass = plan_.passes[shape.pass];
    if (pass.previous) take_in(plan_.host.draft_column, *pass.previous);
    if (program.input && shape.pass != Passes::kDraft) take_in(plan_.host.input_column, *program.input);
    run_ops(pass.on_all, false);
    if (wanted.rows > 0) {
      for (const int buffer : shape.gathers ? plan_.buffers.carried : std::vector<int>()) {
        const GatherArgs gather = {wanted.batch, plan_.rows_of(Value{buffer})};
        recording.add(Kernel::kGather, {blocks_for(gather.rows.stride)}, gather);
      }
      run_ops(pass.on_wanted, true);
      run_ops(pass.head, true);
    }
    if (wanted.rows > 0 && shape.selects) {
      const TopKArgs top_k = {wanted.batch,
                              plan_.rows_of(program.logits),
                              program.vocabulary(),
                              4 * blocks_for(program.vocabulary(), 4 * kLogitGroups),
                              group_bests_.at<uint64_t>(),
                              host_top_k_.for_kernels<Likely>()};
      recording.add(Kernel::kGroupBests, {wanted.rows, kLogitGroups / plan_.warps}, top_k);
      recording.add(Kernel::kTopK, {wanted.rows}, top_k);
    }
    graph.launches = std::ssize(recording.launches());
    size_t first = 0;
    const auto add_part = [&](size_t end, std::optional<size_t> host_op) {
      Graph::Part& part = graph.parts.emplace_back(Graph::Part{.host_op = host_op});
      if (end > first) part.number = device_.record(recording.launches().data() + first, end - first);
      first = end;
    };
    for (const auto [end, op] : recording.pauses()) add_part(end, op);
    add_part(graph.launches, {});
    return graph;
  }

  int64_t bytes_of(Value value, int rows) const {
    return rows == 0 ? 0 : sizeof(float) * ((rows - 1) * plan_.rows_of(value).stride + value.width);
  }

  const float* download(Value value, const Memory& to) {
    const int64_t bytes = bytes_of(value, tables_.rows(true));
    if (bytes > 0) device_.copy(to.at(), plan_.rows_of(value).data, bytes, Direction::kToHost);
    return to.at<float>();
  }

  // Nothing is returned unless the device has finished without a fault.
  Logits fetch(const Step& step, bool selects) {
    const Pass& pass = plan_.passes.of(step);
    const Value result = pass.result;
    Logits logits = {.stride = plan_.rows_of(result).stride,
                     .vocabulary = static_cast<size_t>(result.width),
                     .embedding_stride = plan_.rows_of(pass.hidden).stride};
    if (pass.hidden) logits.embeddings = download(*pass.hidden, host_embeddings_);
    if (selects && tables_.rows(true) > 0) {
      fetch_top_k(step, logits);
    } else {
      logits.data = step.embeddings ? logits.embeddings : download(result, host_logits_);
      wait_for(device_);
    }
    return logits;
  }

  // The kernels have written the candidates to the host. A row is copied only if it is asked for, or they gave it up.
  void fetch_top_k(const Step& step, Logits& logits) {
    wait_for(device_);
    auto* found = host_top_k_.at<Candidate>();
    auto* rows = host_logits_.at<float>();
    for (const int row : step.whole_rows) found[row * step.top_k].token = -1;
    logits.candidates = found;
    logits.top_k = step.top_k;
    for (int row = 0; row < tables_.rows(true); ++row) {
      if (logits.has_candidates(row)) continue;
      logits.data = rows;
      device_.copy(rows + row * logits.stride, plan_.rows_of(plan_.program.logits).data + row * logits.stride,
                   sizeof(float) * logits.vocabulary, Direction::kToHost);
    }
    if (logits.data != nullptr) wait_for(device_);
  }

  Device& device_;
  Plan plan_;
  StepTables tables_;
  StateMemory state_;
  Memory group_bests_;
  Memory host_top_k_;
  Memory host_logits_;
  Memory host_embeddings_;
  std::optional<HostOps> host_ops_;
  std::map<Shape, Graph> graphs_;
};

class DeviceBackend : public GpuBackend {
 public:
  DeviceBackend(std::string vendor, int index, Device* device, int threads)
      : vendor_(std::move(vendor)), index_(index), device_(device), pool_(threads) {}
  DeviceBackend(const DeviceBackend&) = delete;
  DeviceBackend& operator=(const DeviceBackend&) = delete;
  ~DeviceBackend() override { device_->enter(); }

  std::string kind() const override { return vendor_; }
  std::string description() const override {
    std::vector<std::string> on_cpu(missing_.begin(), missing_.end());
    if (const size_t layers = on_host_.experts.size(); layers > 0)
      on_cpu.push_back(fmt::format("the experts of {} layer{}", layers, layers == 1 ? "" : "s"));
    return fmt::format("{} ({}{}){}", device_->info().name, vendor_, index_,
                       on_cpu.empty() ? "" : fmt::format(", with {} on the CPU", fmt::join(on_cpu, " and ")));
  }

  void leave_to_host(HostOptions options) override { on_host_ = std::move(options); }

  void expect(const Program& program, const Capacity& capacity) override {
    missing_ = missing_features(program, capacity);
    if (!missing_.empty()) parts_ = survey(program, capacity);
  }

  MemoryNeed memory_need(const Program& program, const Capacity& capacity) const override {
    return joint_need(survey(program, capacity));
  }

  int64_t free_memory() const override {
    device_->enter();
    // With unified memory, the driver counts the file cache as taken.
    const bool unified = device_->info().shares_host_memory;
    const int64_t free = std::max<int64_t>((unified ? available_memory() : device_->free_bytes()) - kReservedBytes, 0);
    if (missing_.empty() || unified) return free;
    const std::array<PartMemory, 2> parts = {{{parts_[0].need, free}, parts_[1]}};
    return joint_free_memory(parts);
  }

  void unload() override {
    device_->enter();
    loaded_.reset();
  }

  void load(const Program& program, const Capacity& capacity) override {
    unload();
    const Plan sizes(program, capacity, device_->info(), on_host_);
    loaded_.emplace(program, capacity, on_host_, cpu_for(sizes), Plan::Site{*device_, pool_, sizes.areas()});
  }

  // The engine has booked a step that fails as done, so nothing can be trusted after one.
  Logits run(const Step& step) override {
    ready();
    try {
      return loaded_->run(step);
    } catch (const std::exception& error) {
      fault_ = error.what();
      throw;
    }
  }

  // The number changes whenever a release computes or lays out state differently.
  std::string state_format() const override {
    return fmt::format("gpu 2, {}, {}, on the CPU: {}", vendor_, device_->info().name,
                       fmt::join(on_host_.experts, " "));
  }

  // A state block is the device's bytes and then the host's.
  void save(Pool pool, int32_t id, std::span<uint8_t> bytes) const override {
    ready();
    const size_t own = loaded_->state().state_block_bytes(pool);
    if (own > 0) device_->copy(bytes.data(), loaded_->state().address(pool, id), own, Direction::kToHost);
    if (own < bytes.size()) cpu_->save(pool, id, bytes.subspan(own));
    wait_for(*device_);
  }
  void restore(Pool pool, int32_t id, std::span<const uint8_t> bytes) override {
    ready();
    const size_t own = loaded_->state().state_block_bytes(pool);
    if (own > 0) device_->copy(loaded_->state().address(pool, id), bytes.data(), own, Direction::kToDevice);
    if (own < bytes.size()) cpu_->restore(pool, id, bytes.subspan(own));
    wait_for(*device_);
  }

  std::vector<OpCost> take_profile() override {
    ready();
    return loaded_->take_profile();
  }
  // The memory's rate is the one that the device states. That of its multipliers is not known.
  PeakRates measure_peak_rates() override { return {device_->info().bytes_per_second}; }

 private:
  void ready() const {
    if (!fault_.empty()) fail("{}", fault_);
    device_->enter();
  }

  // Null if the plan needs none.
  Backend* cpu_for(const Plan& plan) const {
    if (std::ranges::count(plan.on_host, true) == 0) return nullptr;
    if (cpu_ == nullptr) cpu_ = on_host_.make_cpu();
    return cpu_.get();
  }

  // The device's part and the host's. The host's has only state, since its weights can stay in the file.
  std::array<PartMemory, 2> survey(const Program& program, const Capacity& capacity) const {
    const Plan plan(program, capacity, device_->info(), on_host_);
    const Areas areas = plan.areas();
    const MemoryNeed own = {
        std::reduce(areas.weights.begin(), areas.weights.end()),
        areas.buffers + areas.scratch + StepTables::bytes(plan) + Loaded::group_best_bytes(capacity),
        plan.state_block_bytes(Pool::kPages), plan.state_block_bytes(Pool::kWindowPages),
        plan.state_block_bytes(Pool::kSlots)};
    if (missing_features(program, capacity).empty()) return {{{own}}};
    const MemoryNeed host = HostOps(program, plan.on_host, *cpu_for(plan)).memory_need(capacity);
    const int64_t free = cpu_->free_memory() - host.buffers;
    return {{{own}, {{0, 0, host.page, host.window_page, host.slot}, free - std::min(host.weights, free / 2)}}};
  }

  std::string vendor_;
  int index_;
  HostOptions on_host_;
  mutable std::unique_ptr<Backend> cpu_;
  // Of the expected program.
  std::set<std::string> missing_;
  std::array<PartMemory, 2> parts_;
  std::unique_ptr<Device> device_;
  ThreadPool pool_;
  mutable std::optional<Loaded> loaded_;  // even looking at a state block may give it its place
  std::string fault_;
};

}  // namespace
}  // namespace gpu

// A module is never unloaded, since vendors' runtimes do not survive that.
GpuVendor::GpuVendor(std::string name, const std::filesystem::path& folder, bool hardware_only)
    : name_(std::move(name)) {
  const std::filesystem::path file = folder / fmt::format("libquern-{}{}", name_, kLibrarySuffix);
  void* entry = nullptr;
  try {
    entry = load_symbol(file, "quern_gpu_module");
  } catch (const Error& error) {
    reason_ = fmt::format("its module, which is built when its toolkit is found, cannot be loaded: {}", error.what());
    return;
  }
  module_ = reinterpret_cast<const gpu::Module* (*)()>(entry)();
  const char* reason = "the driver has found none";
  if (module_->version != gpu::kModuleVersion) reason = "its module comes from another version of Quern";
  const int count = module_->version == gpu::kModuleVersion ? module_->count(hardware_only, &reason) : -1;
  devices_ = std::max(count, 0);
  broken_ = count < 0;
  reason_ = reason;
}

int GpuVendor::best_devices() const {
  return devices_ > 0 && module_->count_best != nullptr ? module_->count_best() : devices_;
}

std::unique_ptr<GpuBackend> GpuVendor::make_backend(int device, int threads) const {
  if (devices_ == 0) fail("there is no {} device: {}", name_, reason_);
  if (device >= devices_) fail("there is no {} device {}; the last is {}", name_, device, devices_ - 1);
  const char* reason = "";
  gpu::Device* opened = module_->open(device, &reason);
  if (opened == nullptr) fail("{} device {} cannot be used: {}", name_, device, reason);
  return std::make_unique<gpu::DeviceBackend>(name_, device, opened, threads);
}

}  // namespace quern
