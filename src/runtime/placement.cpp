#include "runtime/placement.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <ranges>
#include <regex>

#include "backends/gpu/support.h"
#include "backends/split_backend.h"
#include "base/error.h"

namespace quern {
namespace {

// Whether the first rule that matches one of its tensors sends an op to the CPU.
class ExpertRules {
 public:
  explicit ExpertRules(const DeviceOptions& device) : device_(device) {
    for (const TensorRule& rule : device.tensor_rules) patterns_.emplace_back(rule.pattern);
    used_.resize(patterns_.size());
  }

  bool wants_cpu(const Experts& op) {
    for (size_t i = 0; i < patterns_.size(); ++i) {
      for (const ExpertMatrices* matrices : {&op.gate, &op.up, &op.down}) {
        if (!std::regex_search(matrices->weights.name, patterns_[i])) continue;
        used_[i] = true;
        return device_.tensor_rules[i].to_cpu;
      }
    }
    int layer = 0;
    const std::string& name = op.down.weights.name;
    std::from_chars(name.data() + name.find('.') + 1, name.data() + name.size(), layer);
    return layer < device_.cpu_expert_layers;
  }

  void warn_of_unused() const {
    for (size_t i = 0; i < used_.size(); ++i) {
      if (!used_[i])
        device_.warn(fmt::format("-ot '{}' has no effect: it can place only experts, and decides none",
                                 device_.tensor_rules[i].pattern));
    }
  }

 private:
  const DeviceOptions& device_;
  std::vector<std::regex> patterns_;
  std::vector<bool> used_;
};

class LayerPlacer {
 public:
  LayerPlacer(const Program& program, std::vector<std::unique_ptr<GpuBackend>> gpus, const DeviceOptions& device,
              const CpuOptions& cpu, const EngineOptions& engine)
      : program_(program),
        gpus_(std::move(gpus)),
        device_(device),
        cpu_(cpu),
        engine_(engine),
        starts_(layer_cuts(program)) {
    starts_.insert(starts_.begin(), 0);
    ExpertRules rules(device);
    const std::vector<std::string> missing = gpu::missing_by_op(program, typical_capacity());
    for (size_t op = 0; op < program.ops.size(); ++op) {
      const auto* experts = std::get_if<Experts>(&program.ops[op]);
      if (experts == nullptr) continue;
      const bool to_cpu = rules.wants_cpu(*experts) || !missing[op].empty();
      (to_cpu ? always_on_cpu_ : movable_).push_back(experts->down.weights.name);
    }
    rules.warn_of_unused();
  }

  // In order of preference: one GPU, several GPUs, some experts on the CPU, whole layers on the CPU.
  Placement choose() {
    const int units = std::ssize(starts_);
    int first = std::max(units - device_.layers, 0);
    const auto first_that = [](int from, int to, const auto& fits) {
      if (from > to || fits(from)) return from;
      return *std::ranges::partition_point(std::views::iota(from + 1, to + 1), std::not_fn(fits));
    };
    const int main = device_.main_gpu < std::ssize(gpus_) ? device_.main_gpu : 0;
    std::vector<double> shares(gpus_.size());
    shares[main] = 1;
    const std::vector<double> spread = all_shares();
    if (is_split_given() || !fits(parts_for(first, 0, shares))) shares = spread;

    const int all = std::ssize(movable_);
    first = first_that(first, units - 1, [&](int unit) { return fits(parts_for(unit, all, shares)); });
    if (first == units) {
      device_.warn("no layer fits in the GPU's memory, so the CPU is used");
      return {make_cpu_backend(cpu_)};
    }
    const int moved = first_that(0, all, [&](int count) { return fits(parts_for(first, count, shares)); });
    return {join(parts_for(first, moved, shares)), units - first};
  }

 private:
  // Layers `first` to `end` - 1 on one GPU. The head counts as the last layer.
  struct Part {
    size_t gpu;
    int first;
    int end;
  };

  Capacity typical_capacity() const {
    return {.step_tokens = engine_.step_tokens, .key_type = engine_.key_type, .value_type = engine_.value_type};
  }

  bool is_split_given() const {
    const auto given = device_.split | std::views::take(gpus_.size());
    return std::ranges::any_of(given, [](float share) { return share > 0; });
  }

  std::vector<double> all_shares() const {
    std::vector<double> shares;
    shares.reserve(gpus_.size());
    for (size_t i = 0; i < gpus_.size(); ++i)
      shares.push_back(!is_split_given()          ? gpus_[i]->free_memory() + 1.0
                       : i < device_.split.size() ? device_.split[i]
                                                  : 0);
    return shares;
  }

  size_t start_of(int unit) const { return unit < std::ssize(starts_) ? starts_[unit] : program_.ops.size(); }

  // A given split counts layers, as llama.cpp's does. Ours counts the bytes that go to the GPU.
  double size_of(int unit, const std::vector<bool>& on_host) const {
    double bytes = 1;
    for (size_t op = start_of(unit); op < start_of(unit + 1) && !is_split_given(); ++op) {
      if (on_host[op]) continue;
      for (const Tensor& matrix : matrices_of(program_.ops[op])) bytes += matrix.bytes();
    }
    return bytes;
  }

  // Also tells the GPUs that the first `moved` of the movable experts are on the CPU.
  std::vector<Part> parts_for(int first, int moved, const std::vector<double>& shares) {
    HostOptions host = {{always_on_cpu_.begin(), always_on_cpu_.end()}, [cpu = cpu_] { return make_cpu_backend(cpu); }};
    host.experts.insert(movable_.begin(), movable_.begin() + moved);
    const std::vector<bool> on_host = gpu::ops_on_host(program_, typical_capacity(), host);
    std::vector<double> before = {0};
    for (int unit = first; unit < std::ssize(starts_); ++unit) before.push_back(before.back() + size_of(unit, on_host));
    const double all = std::accumulate(shares.begin(), shares.end(), 0.0);

    std::vector<Part> parts;
    double taken = 0;
    for (size_t gpu = 0; gpu < gpus_.size(); ++gpu) {
      taken += shares[gpu];
      const double goal = before.back() * taken / all;
      const auto nearest = std::ranges::min_element(before, {}, [goal](double size) { return std::abs(size - goal); });
      const Part part = {gpu, parts.empty() ? first : parts.back().end,
                         first + static_cast<int>(nearest - before.begin())};
      if (start_of(part.end) <= start_of(part.first)) continue;
      parts.push_back(part);
      HostOptions own = {{}, host.make_cpu};
      for (size_t op = start_of(part.first); op < start_of(part.end); ++op) {
        const auto* experts = std::get_if<Experts>(&program_.ops[op]);
        if (experts != nullptr && on_host[op]) own.experts.insert(experts->down.weights.name);
      }
      gpus_[gpu]->leave_to_host(own);
      gpus_[gpu]->expect(program_of(part.first, part.end), typical_capacity());
    }
    return parts;
  }

  Program program_of(int first, int end) const {
    const Program front = end < std::ssize(starts_) ? cut(program_, starts_[end]).first : program_;
    return starts_[first] > 0 ? cut(front, starts_[first]).second : front;
  }

  bool fits(const std::vector<Part>& parts) const {
    try {
      for (const Part& part : parts) {
        EngineOptions engine = engine_;
        // A part that hands its rows on keeps them all.
        if (part.end < std::ssize(starts_)) engine.step_outputs = engine.step_tokens;
        plan_capacity(program_of(part.first, part.end), *gpus_[part.gpu], engine);
      }
      return true;
    } catch (const Error&) {
      return false;  // any other fault will be met again on the CPU
    }
  }

  // Each part is joined to all that come before it.
  std::unique_ptr<Backend> join(const std::vector<Part>& parts) {
    std::unique_ptr<Backend> joined = starts_[parts[0].first] > 0 ? make_cpu_backend(cpu_) : nullptr;
    const Capacity default_capacity =
        plan_capacity(program_of(parts.back().first, parts.back().end), *gpus_[parts.back().gpu], engine_);
    for (const Part& part : parts) {
      std::unique_ptr<Backend> gpu = std::move(gpus_[part.gpu]);
      joined = joined == nullptr
                   ? std::move(gpu)
                   : make_split_backend(cut(program_of(0, part.end), starts_[part.first]), std::move(joined),
                                        std::move(gpu), default_capacity, first_layer_name(part.first));
    }
    return joined;
  }

  // Layers that share a cache begin at the same op, and are named by the last that does.
  std::string first_layer_name(int unit) const {
    const int last = std::ranges::upper_bound(starts_, starts_[unit]) - starts_.begin() - 1;
    return last + 1 == std::ssize(starts_) ? "the head" : fmt::format("from layer {}", last);
  }

  const Program& program_;
  std::vector<std::unique_ptr<GpuBackend>> gpus_;
  const DeviceOptions& device_;
  const CpuOptions& cpu_;
  const EngineOptions& engine_;
  std::vector<size_t> starts_;  // the first op of each layer, and of the head
  std::vector<std::string> always_on_cpu_;
  std::vector<std::string> movable_;
};

}  // namespace

Placement place_layers(const Program& program, std::vector<std::unique_ptr<GpuBackend>> gpus,
                       const DeviceOptions& device, const CpuOptions& cpu, const EngineOptions& engine) {
  return LayerPlacer(program, std::move(gpus), device, cpu, engine).choose();
}

}  // namespace quern
