#include "backends/gpu/gpu_backend.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <tuple>

#include "backends/gpu/step_tables.h"

namespace quern {
namespace gpu {
namespace {

static_assert(sizeof(Likely) == sizeof(Candidate));

// For graphs, the driver's own growth, and the unused ends of slabs.
constexpr int64_t kReservedBytes = 256 << 20;

// A program in the device's memory, with all that its steps need.
class Loaded {
 public:
  Loaded(const Program& program, const Capacity& capacity, const Plan::Site& site)
      : device_(site.device),
        plan_(program, capacity, device_.info().warp_lanes, &site),
        tables_(device_, plan_, site.pool),
        likeliest_(device_, likeliest_bytes(capacity), false, "the likeliest tokens"),
        host_likeliest_(device_, likeliest_bytes(capacity), true, "the likeliest tokens"),
        host_logits_(device_, bytes_of(program.logits, capacity.step_outputs), true, "logits"),
        host_embeddings_(device_, bytes_of(program.embedding, capacity.step_outputs), true, "embeddings") {
    for (const Pool pool : kPools) pieces_.emplace_back(device_, plan_.piece_bytes(pool));
  }

  static int64_t likeliest_bytes(const Capacity& capacity) {
    return sizeof(Likely) * kMostLikeliest * capacity.step_outputs;
  }
  Pieces& pieces(Pool pool) { return pieces_[static_cast<int>(pool)]; }

  Logits run(const Step& step) {
    const auto start = std::chrono::steady_clock::now();
    for (const auto [pool, from, to] : step.copies) {
      Pieces& some = pieces(pool);
      if (some.piece_bytes() > 0) device_.copy(some.address(to), some.address(from), some.piece_bytes());
    }
    if (step.tokens.empty()) return {};
    const bool drafts = !step.draft_inputs.empty();
    tables_.send(step, pieces_, drafts ? plan_.program.draft_block->first_op : 0);
    const bool selects = step.likeliest > 0 && step.likeliest <= kMostLikeliest && plan_.program.logits.offset == 0;
    const Shape shape = {tables_.bucket(false).rows,
                         tables_.bucket(true).rows,
                         tables_.rows(true) < tables_.rows(false),
                         drafts,
                         step.embeddings,
                         selects};
    auto graph = graphs_.find(shape);
    if (graph == graphs_.end()) graph = graphs_.emplace(shape, record(shape)).first;
    device_.clear(plan_.preparations, plan_.preparation_count * sizeof(Preparation));
    device_.replay(graph->second.number);
    const Logits logits = fetch(step, selects);
    graph->second.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    graph->second.steps += 1;
    graph->second.rows += tables_.rows(false);
    graph->second.wanted_rows += tables_.rows(true);
    return logits;
  }

  // Kernels run without a break, so there is an entry for each graph. Bytes are those of weights.
  std::vector<OpCost> take_profile() {
    std::vector<int> reads(plan_.costs.size());
    device_.copy(reads.data(), plan_.experts_read, reads.size() * sizeof(int));
    device_.clear(plan_.experts_read, reads.size() * sizeof(int));
    wait_for(device_);
    std::vector<OpCost> costs;
    for (auto& [shape, graph] : graphs_) {
      if (graph.steps == 0) continue;
      costs.push_back({fmt::format("{} tokens, {} launches", shape.rows, graph.launches), graph.seconds,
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
    int rows;
    int wanted_rows;
    bool gathers;
    bool drafts;
    bool embeddings;
    bool selects;

    auto operator<=>(const Shape&) const = default;
  };

  struct Graph {
    int number = 0;
    int launches = 0;
    int64_t bytes = 0;
    int64_t multiply_adds[2] = {};  // for each token, and each wanted one
    // Since the last profile.
    double seconds = 0;
    int64_t steps = 0;
    int64_t rows = 0;
    int64_t wanted_rows = 0;
  };

  Graph record(const Shape& shape) {
    const Program& program = plan_.program;
    const Bucket all = tables_.bucket(false);
    const Bucket wanted = tables_.bucket(true);
    Graph graph;
    const Launch launch = [&](Kernel kernel, Grid grid, const void* arguments) {
      device_.launch(kernel, grid, arguments);
      ++graph.launches;
    };
    const auto run_ops = [&](size_t first, size_t end, bool of_wanted) {
      for (size_t op = first; op < end; ++op) {
        plan_.stages[op](of_wanted ? wanted : all, launch);
        graph.bytes += plan_.costs[op].bytes;
        graph.multiply_adds[of_wanted ? 1 : 0] += plan_.costs[op].multiply_adds;
      }
    };
    const auto take_in = [&](int column, Value value) {
      copy_stage(plan_.host_rows_from(column), value.width, plan_.rows_of(value))(all, launch);
    };

    device_.begin_graph();
    if (shape.drafts) take_in(plan_.host.draft_column, program.draft_block->previous);
    if (program.input && !shape.drafts) take_in(plan_.host.input_column, *program.input);
    run_ops(shape.drafts ? program.draft_block->first_op : 0, plan_.first_stateless, false);
    if (wanted.rows > 0) {
      for (const int buffer : shape.gathers ? plan_.buffers.carried : std::vector<int>()) {
        const GatherArgs gather = {wanted.batch, plan_.rows_of(Value{buffer})};
        launch(Kernel::kGather, {blocks_for(gather.rows.stride)}, &gather);
      }
      const size_t head = program.ops.size() - 1;
      run_ops(program.draft_block && !shape.drafts ? head : plan_.first_stateless, head + (shape.embeddings ? 0 : 1),
              true);
      const SelectArgs select = {wanted.batch, plan_.rows_of(program.logits), program.vocabulary(), tables_.likeliest(),
                                 likeliest_.at<Likely>()};
      if (shape.selects) launch(Kernel::kSelect, {wanted.rows}, &select);
    }
    graph.number = device_.end_graph();
    return graph;
  }

  int64_t bytes_of(Value value, int rows) const {
    return rows == 0 ? 0 : sizeof(float) * ((rows - 1) * plan_.rows_of(value).stride + value.width);
  }

  const float* download(Value value, const Memory& to) {
    const int64_t bytes = bytes_of(value, tables_.rows(true));
    if (bytes > 0) device_.copy(to.at(), plan_.rows_of(value).data, bytes);
    return to.at<float>();
  }

  // Nothing is returned unless the device has finished without a fault.
  Logits fetch(const Step& step, bool selects) {
    const Program& program = plan_.program;
    const Value result = step.embeddings ? program.embedding : program.logits;
    Logits logits = {.stride = plan_.rows_of(result).stride,
                     .vocabulary = static_cast<size_t>(result.width),
                     .embedding_stride = plan_.rows_of(program.embedding).stride};
    if (step.embeddings || program.draft_block) logits.embeddings = download(program.embedding, host_embeddings_);
    if (selects && tables_.rows(true) > 0) {
      const std::span found(host_likeliest_.at<Candidate>(), tables_.rows(true) * step.likeliest);
      device_.copy(found.data(), likeliest_.at(), found.size_bytes());
      wait_for(device_);
      logits.likeliest = found.data();
      logits.likeliest_count = step.likeliest;
      for (size_t first = 0; first < found.size(); first += step.likeliest) {
        if (found[first].token < 0) logits.likeliest = nullptr;
      }
      if (logits.likeliest != nullptr) return logits;
    }
    logits.data = step.embeddings ? logits.embeddings : download(result, host_logits_);
    wait_for(device_);
    return logits;
  }

  Device& device_;
  Plan plan_;
  StepTables tables_;
  Memory likeliest_;
  Memory host_likeliest_;
  Memory host_logits_;
  Memory host_embeddings_;
  std::vector<Pieces> pieces_;
  std::map<Shape, Graph> graphs_;
};

class GpuBackend : public Backend {
 public:
  GpuBackend(std::string vendor, Device* device, int threads)
      : vendor_(std::move(vendor)), device_(device), pool_(threads) {}

  std::string kind() const override { return vendor_; }
  std::string description() const override { return fmt::format("{}, {} kernels", device_->info().name, vendor_); }

  MemoryNeed memory_need(const Program& program, const Capacity& capacity) const override {
    const Plan plan(program, capacity, device_->info().warp_lanes);
    const Areas areas = plan.areas();
    return {areas.weights,
            areas.buffers + areas.scratch + StepTables::bytes(capacity) + Loaded::likeliest_bytes(capacity),
            plan.piece_bytes(Pool::kPages), plan.piece_bytes(Pool::kWindowPages), plan.piece_bytes(Pool::kSlots)};
  }

  int64_t free_memory() const override {
    device_->enter();
    return std::max<int64_t>(device_->free_bytes() - kReservedBytes, 0);
  }

  void load(const Program& program, const Capacity& capacity) override {
    device_->enter();
    loaded_.reset();
    loaded_.emplace(program, capacity,
                    Plan::Site{*device_, pool_, Plan(program, capacity, device_->info().warp_lanes).areas()});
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
  std::string state_format() const override { return fmt::format("gpu 1, {}", description()); }

  void save(Pool pool, int32_t id, std::span<uint8_t> bytes) const override {
    ready();
    if (!bytes.empty()) device_->copy(bytes.data(), loaded_->pieces(pool).address(id), bytes.size());
    wait_for(*device_);
  }
  void restore(Pool pool, int32_t id, std::span<const uint8_t> bytes) override {
    ready();
    if (!bytes.empty()) device_->copy(loaded_->pieces(pool).address(id), bytes.data(), bytes.size());
    wait_for(*device_);
  }

  std::vector<OpCost> take_profile() override {
    ready();
    return loaded_->take_profile();
  }
  // The memory's rate is the one that the device states. That of its multipliers is not known.
  Limits measure_limits() override { return {device_->info().bytes_per_second}; }

 private:
  void ready() const {
    if (!fault_.empty()) fail("{}", fault_);
    device_->enter();
  }

  std::string vendor_;
  std::unique_ptr<Device> device_;
  ThreadPool pool_;
  mutable std::optional<Loaded> loaded_;  // even looking at a piece may take its memory
  std::string fault_;
};

}  // namespace
}  // namespace gpu

// A module is never unloaded, since vendors' runtimes do not survive that.
GpuVendor::GpuVendor(std::string name, const std::filesystem::path& folder) : name_(std::move(name)) {
  const std::filesystem::path file = folder / fmt::format("libquern-{}.so", name_);
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "quern_gpu_module") : nullptr;
  if (entry == nullptr) {
    reason_ = fmt::format("its module, which is built when its toolkit is found, cannot be loaded: {}", dlerror());
    return;
  }
  module_ = reinterpret_cast<const gpu::Module* (*)()>(entry)();
  const char* reason = "the driver has found none";
  if (module_->version != gpu::kModuleVersion) reason = "its module comes from another version of Quern";
  if (module_->version == gpu::kModuleVersion) devices_ = module_->count(&reason);
  reason_ = reason;
}

std::unique_ptr<Backend> GpuVendor::make_backend(int device, int threads) const {
  if (devices_ == 0) fail("there is no {} device: {}", name_, reason_);
  if (device >= devices_) fail("there is no {} device {}; the last is {}", name_, device, devices_ - 1);
  const char* reason = "";
  gpu::Device* opened = module_->open(device, &reason);
  if (opened == nullptr) fail("{} device {} cannot be used: {}", name_, device, reason);
  return std::make_unique<gpu::GpuBackend>(name_, opened, threads);
}

}  // namespace quern
