// The module for CUDA or HIP, whose runtimes differ in little but their prefix.
#if defined(__HIP__)
#include "backends/gpu/module/runtime_hip.h"
#include "backends/gpu/module/vendor_hip.h"
#else
#include "backends/gpu/module/runtime_cuda.h"
#include "backends/gpu/module/vendor_cuda.h"
#endif
// The kernels are built on the above.
#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "backends/gpu/device.h"
#include "backends/gpu/kernels/list.h"

namespace quern::gpu {
namespace {

using Status = QUERN_RUNTIME(Error_t);
constexpr Status kSuccess = QUERN_RUNTIME(Success);

struct Entry {
  const void* function;
  int shared_bytes;
  bool wants_cache;
};

template <class Body>
Entry entry_of() {
  return {reinterpret_cast<const void*>(&entry<Body>), sizeof(typename Body::Shared), requires {Body::kWantsCache;
}
};  // namespace
}  // namespace quern::gpu

template <class... Bodies>
std::vector<Entry> entries_of(KernelList<Bodies...> /*list*/) {
  return {entry_of<Bodies>()...};
}

class VendorDevice final : public Device {
 public:
  VendorDevice(int index, const DeviceProperties& properties) : index_(index) {
    int kilohertz = 0;
    int bus_bits = 0;
    enter();
    note(QUERN_RUNTIME(DeviceGetAttribute)(&kilohertz, kMemoryClock, index));
    note(QUERN_RUNTIME(DeviceGetAttribute)(&bus_bits, kMemoryBusWidth, index));
    note(QUERN_RUNTIME(StreamCreateWithFlags)(&stream_, QUERN_RUNTIME(StreamNonBlocking)));
    std::snprintf(info_.name, sizeof info_.name, "%s", properties.name);
    info_.warp_lanes = kWarpLanes;
    info_.multiprocessors = properties.multiProcessorCount;
    info_.shared_bytes = shared_bytes_of(properties);
    info_.flushes_subnormals = flushes_subnormals(properties);
    info_.shares_host_memory = properties.integrated != 0;
    info_.total_bytes = properties.totalGlobalMem;
    info_.bytes_per_second = 2e3 * kilohertz * bus_bits / 8;  // two transfers a cycle
    for (const Entry& one : entries_) note(configure(one.function, properties, one.wants_cache));
    starts_early_ = can_start_early(entries_[0].function);
  }

  ~VendorDevice() override {
    forget_graphs();
    if (stream_ != nullptr) note(QUERN_RUNTIME(StreamDestroy)(stream_));
  }

  void enter() override { note(QUERN_RUNTIME(SetDevice)(index_)); }
  const DeviceInfo& info() const override { return info_; }

  int64_t free_bytes() override {
    size_t free = 0;
    size_t total = 0;
    note(QUERN_RUNTIME(MemGetInfo)(&free, &total));
    return free;
  }

  void* allocate(int64_t bytes, bool on_host) override {
    void* memory = nullptr;
    const Status status = on_host ? allocate_on_host(&memory, bytes) : QUERN_RUNTIME(Malloc)(&memory, bytes);
    if (status != QUERN_RUNTIME(ErrorMemoryAllocation)) note(status);
    return status == kSuccess ? memory : nullptr;
  }

  void release(void* memory, bool on_host) override {
    note(on_host ? release_on_host(memory) : QUERN_RUNTIME(Free)(memory));
  }

  void clear(void* memory, int64_t bytes) override {
    if (healthy()) note(QUERN_RUNTIME(MemsetAsync)(memory, 0, bytes, stream_));
  }

  void copy(void* to, const void* from, int64_t bytes, Direction /*direction*/) override {
    if (healthy()) note(QUERN_RUNTIME(MemcpyAsync)(to, from, bytes, QUERN_RUNTIME(MemcpyDefault), stream_));
  }

  int record(const Launch* launches, int count) override {
    note(QUERN_RUNTIME(StreamBeginCapture)(stream_, QUERN_RUNTIME(StreamCaptureModeThreadLocal)));
    for (int i = 0; i < count && healthy(); ++i) {
      const auto [kernel, grid, shared_bytes, arguments] = launches[i];
      const Entry& one = entries_[static_cast<int>(kernel)];
      void* pointers[] = {const_cast<void*>(arguments)};
      note(launch(one.function, dim3(grid.x, grid.y, grid.z), dim3(kBlockThreads), pointers,
                  one.shared_bytes + shared_bytes, stream_, i > 0 && starts_early_));
    }
    QUERN_RUNTIME(Graph_t) graph = nullptr;
    QUERN_RUNTIME(GraphExec_t) runnable = nullptr;
    note(QUERN_RUNTIME(StreamEndCapture)(stream_, &graph));
    if (healthy()) note(instantiate(&runnable, graph));
    if (graph != nullptr) note(QUERN_RUNTIME(GraphDestroy)(graph));
    if (runnable != nullptr) graphs_.push_back(runnable);
    return static_cast<int>(graphs_.size()) - 1;
  }

  void replay(int graph) override {
    if (healthy()) note(QUERN_RUNTIME(GraphLaunch)(graphs_[graph], stream_));
  }

  void forget_graphs() override {
    for (const auto graph : std::exchange(graphs_, {})) note(QUERN_RUNTIME(GraphExecDestroy)(graph));
  }

  const char* finish() override {
    if (healthy()) note(QUERN_RUNTIME(StreamSynchronize)(stream_));
    return healthy() ? nullptr : QUERN_RUNTIME(GetErrorString)(fault_);
  }

 private:
  bool healthy() const { return fault_ == kSuccess; }
  void note(Status status) {
    if (healthy()) fault_ = status;
  }

  int index_;
  DeviceInfo info_ = {};
  QUERN_RUNTIME(Stream_t) stream_ = nullptr;
  Status fault_ = kSuccess;
  bool starts_early_ = false;
  std::vector<Entry> entries_ = entries_of(AllKernels{});
  std::vector<QUERN_RUNTIME(GraphExec_t)> graphs_;
};

int count_devices(bool /*hardware_only*/, const char** reason) {
  if (const std::string fault = driver_fault(); !fault.empty()) {
    *reason = kept_reason(fault);
    return -1;
  }
  int count = 0;
  const Status status = QUERN_RUNTIME(GetDeviceCount)(&count);
  if (status != kSuccess) *reason = no_device_reason(status);
  return status == kSuccess ? count : 0;
}

// The card is looked at before any kernel is, since a runtime may abort over code that it cannot run.
Device* open_device(int index, const char** reason) {
  DeviceProperties properties = {};
  const Status status = QUERN_RUNTIME(GetDeviceProperties)(&properties, index);
  const std::string fault = status != kSuccess ? QUERN_RUNTIME(GetErrorString)(status) : coverage_fault(properties);
  if (!fault.empty()) {
    *reason = kept_reason(fault);
    return nullptr;
  }
  auto device = std::make_unique<VendorDevice>(index, properties);
  *reason = device->finish();
  return *reason == nullptr ? device.release() : nullptr;
}

}  // namespace
}  // namespace quern::gpu

extern "C" __attribute__((visibility("default"))) const quern::gpu::Module* quern_gpu_module() {
  using namespace quern::gpu;
  static const Module module = {kModuleVersion, count_devices, open_device};
  return &module;
}
