// A GPU module whose device is emulated. These variables are read when the device is opened:
//
//   QUERN_EMULATOR_ORDER    0, 1 or 2: threads and blocks run forwards, backwards or shuffled
//   QUERN_EMULATOR_DEVICES  how many there are; -1 stands for a driver that is too old
//   QUERN_EMULATOR_UNFIT    the number of one that the module does not cover
//   QUERN_EMULATOR_MEMORY   its bytes
//   QUERN_EMULATOR_SLAB     the most bytes in one allocation
//   QUERN_EMULATOR_UNITS    its multiprocessors, which decide among the kernels
//   QUERN_EMULATOR_FAULT    it fails at this replay of a graph, counted from 1
//   QUERN_EMULATOR_WRONG    the number of one that multiplies wrongly
#include "gpu_emulator/vendor.h"
// The kernels are built on the above.
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/gpu/device.h"
#include "backends/gpu/kernels/list.h"
#include "gpu_emulator/graph.h"
#include "gpu_emulator/settings.h"

namespace quern::gpu {
namespace {

static_assert(emulator::kThreads == kBlockThreads);

using emulator::setting;
using Work = std::function<const char*()>;

// As on an H100 and an MI200.
constexpr int kSharedBytes = kWarpLanes == 32 ? 227 << 10 : 64 << 10;

template <class Body>
emulator::KernelRun run_of(const Launch& launch, emulator::Order order) {
  using Shared = typename Body::Shared;
  static_assert(sizeof(typename Body::Args) <= 4 << 10);
  const auto [x, y, z] = launch.grid;
  return {[args = *static_cast<const typename Body::Args*>(launch.arguments)](void* shared) {
            Body::run(args, *static_cast<Shared*>(shared));
          },
          {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)},
          static_cast<int>(sizeof(Shared)) + launch.shared_bytes,
          kWarpLanes,
          order};
}

template <class... Bodies>
constexpr auto makers_of(KernelList<Bodies...> /*list*/) {
  return std::array{run_of<Bodies>...};
}

// Work waits for `finish`, as it may on a GPU, so the host cannot get away with reading a result early.
class EmulatedDevice : public Device {
 public:
  explicit EmulatedDevice(int index) : wrong_(index == setting("QUERN_EMULATOR_WRONG", -1)) {}

  void enter() override {}
  const DeviceInfo& info() const override { return info_; }
  int64_t free_bytes() override { return info_.total_bytes - used_; }

  void* allocate(int64_t bytes, bool on_host) override {
    if (!on_host && bytes > std::min(free_bytes(), info_.max_allocation)) return nullptr;
    void* memory = std::memset(operator new(bytes, kAligned), emulator::kUnwritten, bytes);
    used_ += sizes_[memory] = on_host ? 0 : bytes;
    return memory;
  }
  void release(void* memory, bool /*on_host*/) override {
    finish();
    used_ -= sizes_.extract(memory).mapped();
    operator delete(memory, kAligned);
  }

  void clear(void* memory, int64_t bytes) override {
    queue_.emplace_back([=] { return std::memset(memory, 0, bytes), nullptr; });
  }
  void copy(void* to, const void* from, int64_t bytes, Direction /*direction*/) override {
    queue_.emplace_back([=] { return std::memcpy(to, from, bytes), nullptr; });
  }

  int record(const Launch* launches, int count) override {
    std::vector<emulator::KernelRun>& graph = graphs_.emplace_back();
    for (const Launch& launch : std::span(launches, count)) {
      graph.push_back(makers_of(AllKernels{})[static_cast<int>(launch.kernel)](launch, order_));
      if (graph.back().shared_bytes > kSharedBytes) fault_ = "a block has too much shared memory";
    }
    return static_cast<int>(graphs_.size()) - 1;
  }
  void replay(int graph) override {
    if (++replays_ == failing_replay_) queue_.emplace_back([] { return "an illegal memory access was emulated"; });
    queue_.emplace_back([this, graph] { return emulator::run_graph(graphs_[graph]); });
  }
  void forget_graphs() override {
    finish();
    graphs_.clear();
  }

  const char* finish() override {
    static std::mutex fibers;
    const std::lock_guard lock(fibers);
    miscalculates = wrong_;
    for (const Work& work : std::exchange(queue_, {})) {
      if (fault_ == nullptr) fault_ = work();
    }
    return fault_;
  }

 private:
  static constexpr std::align_val_t kAligned{256};

  DeviceInfo info_ = {"emulated GPU",
                      kWarpLanes,
                      static_cast<int>(setting("QUERN_EMULATOR_UNITS", 4)),
                      kSharedBytes,
                      kFlushesSubnormals,
                      false,
                      setting("QUERN_EMULATOR_MEMORY", 1 << 30),
                      1e9,
                      setting("QUERN_EMULATOR_SLAB", INT64_MAX)};
  emulator::Order order_ = static_cast<emulator::Order>(setting("QUERN_EMULATOR_ORDER", 2));
  int64_t failing_replay_ = setting("QUERN_EMULATOR_FAULT", 0);
  bool wrong_;
  int64_t used_ = 0;
  int64_t replays_ = 0;
  const char* fault_ = nullptr;
  std::map<void*, int64_t> sizes_;
  std::vector<Work> queue_;
  std::vector<std::vector<emulator::KernelRun>> graphs_;
};

int count_devices(bool /*hardware_only*/, const char** reason) {
  const int count = setting("QUERN_EMULATOR_DEVICES", 1);
  if (count < 0) *reason = "the emulated driver is too old";
  return count;
}

Device* open_device(int index, const char** reason) {
  *reason = "the emulated card is not covered";
  return index == setting("QUERN_EMULATOR_UNFIT", -1) ? nullptr : new EmulatedDevice(index);
}

}  // namespace
}  // namespace quern::gpu

extern "C" __attribute__((visibility("default"))) const quern::gpu::Module* quern_gpu_module() {
  using namespace quern::gpu;
  static const Module module = {kModuleVersion, count_devices, open_device};
  return &module;
}
