// A GPU module whose device is emulated. These variables are read when the device is opened:
//
//   QUERN_EMULATOR_ORDER    0, 1 or 2: threads and blocks run forwards, backwards or shuffled
//   QUERN_EMULATOR_MEMORY   its bytes
//   QUERN_EMULATOR_FAULT    it fails at this replay of a graph, counted from 1
//   QUERN_EMULATOR_WRONG    if 1, it multiplies wrongly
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

namespace quern::gpu {
namespace {

static_assert(emulator::kThreads == kBlockThreads);

int64_t setting(const char* name, int64_t usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoll(text, nullptr, 10) : usual;
}

// Memory that nothing has written reads as NaN, or as -1.
constexpr int kUnwritten = 0xFF;

using Work = std::function<const char*()>;

template <class Body>
Work work_of(Grid grid, const void* arguments, emulator::Order order) {
  static_assert(sizeof(typename Body::Shared) <= 48 << 10 && sizeof(typename Body::Args) <= 4 << 10);
  return [grid, order, args = *static_cast<const typename Body::Args*>(arguments)]() -> const char* {
    if (grid.x < 1 || grid.y < 1 || grid.z < 1 || grid.y > 65535 || grid.z > 65535) return "a grid is out of range";
    const auto shared = std::make_unique<typename Body::Shared>();
    const std::function<void()> body = [&] { Body::run(args, *shared); };
    const unsigned blocks = grid.x * grid.y * grid.z;
    for (unsigned turn = 0; turn < blocks; ++turn) {
      const unsigned block = order == emulator::Order::kForward    ? turn
                             : order == emulator::Order::kBackward ? blocks - 1 - turn
                                                                   : (turn * uint64_t{1'000'003} + 1) % blocks;
      blockIdx = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
      std::memset(static_cast<void*>(shared.get()), kUnwritten, sizeof *shared);
      if (const char* fault = emulator::run_block(body, kWarpLanes, order)) return fault;
    }
    return nullptr;
  };
}

template <class... Bodies>
constexpr auto makers_of(KernelList<Bodies...> /*list*/) {
  return std::array{work_of<Bodies>...};
}

// Work waits for `finish`, as it may on a GPU, so the host cannot get away with reading a result early.
class EmulatedDevice : public Device {
 public:
  void enter() override {}
  const DeviceInfo& info() const override { return info_; }
  int64_t free_bytes() override { return info_.total_bytes - used_; }

  void* allocate(int64_t bytes, bool on_host) override {
    if (!on_host && bytes > free_bytes()) return nullptr;
    void* memory = std::memset(operator new(bytes, kAligned), kUnwritten, bytes);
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
  void copy(void* to, const void* from, int64_t bytes) override {
    queue_.emplace_back([=] { return std::memcpy(to, from, bytes), nullptr; });
  }

  void launch(Kernel kernel, Grid grid, const void* arguments) override {
    const auto make = makers_of(AllKernels{})[static_cast<int>(kernel)];
    (recording_ ? graphs_.back() : queue_).push_back(make(grid, arguments, order_));
  }
  void begin_graph() override {
    graphs_.emplace_back();
    recording_ = true;
  }
  int end_graph() override {
    recording_ = false;
    return static_cast<int>(graphs_.size()) - 1;
  }
  void replay(int graph) override {
    if (++replays_ == failing_replay_) queue_.emplace_back([] { return "an illegal memory access was emulated"; });
    queue_.insert(queue_.end(), graphs_[graph].begin(), graphs_[graph].end());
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

  DeviceInfo info_ = {"emulated GPU", kWarpLanes, setting("QUERN_EMULATOR_MEMORY", 1 << 30), 1e9};
  emulator::Order order_ = static_cast<emulator::Order>(setting("QUERN_EMULATOR_ORDER", 2));
  int64_t failing_replay_ = setting("QUERN_EMULATOR_FAULT", 0);
  bool wrong_ = setting("QUERN_EMULATOR_WRONG", 0) == 1;
  int64_t used_ = 0;
  int64_t replays_ = 0;
  bool recording_ = false;
  const char* fault_ = nullptr;
  std::map<void*, int64_t> sizes_;
  std::vector<Work> queue_;
  std::vector<std::vector<Work>> graphs_;
};

}  // namespace
}  // namespace quern::gpu

extern "C" __attribute__((visibility("default"))) const quern::gpu::Module* quern_gpu_module() {
  using namespace quern::gpu;
  static const Module module = {kModuleVersion, [](const char** /*reason*/) { return 1; },
                                [](int /*index*/, const char** /*reason*/) -> Device* { return new EmulatedDevice; }};
  return &module;
}
