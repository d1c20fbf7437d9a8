// The module for Vulkan. It loads the system's Vulkan library only when it is asked for devices.
#include <cstring>
#include <filesystem>

#include "backends/gpu/shaders/module/shader_device.h"
#include "backends/gpu/shaders/module/vulkan_memory.h"
#include "backends/gpu/shaders/module/vulkan_pipelines.h"

namespace quern::gpu {
namespace {

// Every command waits for all before it, which is the order that a Device promises.
void add_barrier(const vk::raii::CommandBuffer& commands) {
  using Stage = vk::PipelineStageFlagBits;
  using Access = vk::AccessFlagBits;
  const vk::PipelineStageFlags stages = Stage::eComputeShader | Stage::eTransfer;
  const vk::AccessFlags writes = Access::eShaderWrite | Access::eTransferWrite;
  commands.pipelineBarrier(stages, stages, {},
                           vk::MemoryBarrier(writes, writes | Access::eShaderRead | Access::eTransferRead), {}, {});
}

void add_barrier_for_host(const vk::raii::CommandBuffer& commands) {
  using Stage = vk::PipelineStageFlagBits;
  using Access = vk::AccessFlagBits;
  commands.pipelineBarrier(Stage::eComputeShader | Stage::eTransfer, Stage::eHost, {},
                           vk::MemoryBarrier(Access::eShaderWrite | Access::eTransferWrite, Access::eHostRead), {}, {});
}

class VulkanDevice final : public ShaderDevice {
 public:
  explicit VulkanDevice(const vk::raii::PhysicalDevice& physical) : adapter_(physical) {
    describe(adapter_.name.c_str(), memory_.total_bytes(), adapter_.max_allocation);
  }
  ~VulkanDevice() override { finish(); }

  int64_t free_bytes() override { return memory_.free_bytes(); }

  void* allocate(int64_t bytes, bool on_host) override {
    void* memory = nullptr;
    attempt([&] { memory = memory_.allocate(bytes, on_host); });
    return memory;
  }
  void release(void* memory, bool on_host) override {
    finish();
    memory_.release(memory, on_host);
  }
  void* address_for_kernels(void* pinned) override {
    return std::bit_cast<void*>(memory_.find(pinned, true)->device_address);
  }

  void clear(void* memory, int64_t bytes) override {
    attempt([&] {
      const VulkanMemory::Place place = memory_.find(memory, false).value();
      transfer().fillBuffer(place.buffer, place.offset, bytes, 0);
    });
  }

  void copy(void* to, const void* from, int64_t bytes, Direction direction) override {
    attempt([&] {
      const auto target = memory_.find(to, direction == Direction::kToHost);
      const auto source = memory_.find(from, direction == Direction::kToDevice);
      if (!target || !source)
        return copy_by_staging(static_cast<char*>(to), static_cast<const char*>(from), bytes, direction);
      transfer().copyBuffer(source->buffer, target->buffer, vk::BufferCopy(source->offset, target->offset, bytes));
    });
  }

  int record(const Launch* launches, int count) override {
    attempt([&] { add_graph({launches, static_cast<size_t>(count)}); });
    return static_cast<int>(graphs_.size()) - 1;
  }
  void replay(int graph) override {
    attempt([&] {
      for (const vk::raii::CommandBuffer& commands : graphs_[graph].submissions) submit({*commands});
    });
  }
  void forget_graphs() override {
    finish();
    for (const Graph& graph : std::exchange(graphs_, {})) memory_.release(graph.arguments, false);
  }

  const char* finish() override {
    attempt([&] {
      if (transferring_) submit({});
      queue_.waitIdle();
      transfers_.clear();
    });
    return fault();
  }

 private:
  static constexpr int64_t kStagingBytes = 16 << 20;

  struct Graph {
    void* arguments;
    std::vector<vk::raii::CommandBuffer> submissions;
  };

  void* allocate_own(int64_t bytes, bool on_host) {
    void* memory = memory_.allocate(bytes, on_host);
    if (memory == nullptr) throw std::runtime_error("it is out of memory");
    return memory;
  }

  vk::raii::CommandBuffer begin_commands(vk::CommandBufferUsageFlags use) const {
    vk::raii::CommandBuffer commands =
        std::move(adapter_.device.allocateCommandBuffers({*pool_, vk::CommandBufferLevel::ePrimary, 1}).front());
    commands.begin({use});
    return commands;
  }

  // For one more copy or clear. They are collected until a graph or `finish` follows.
  const vk::raii::CommandBuffer& transfer() {
    if (!std::exchange(transferring_, true))
      transfers_.push_back(begin_commands(vk::CommandBufferUsageFlagBits::eOneTimeSubmit));
    add_barrier(transfers_.back());
    return transfers_.back();
  }

  void submit(std::vector<vk::CommandBuffer> commands) {
    if (std::exchange(transferring_, false)) {
      add_barrier_for_host(transfers_.back());
      transfers_.back().end();
      commands.insert(commands.begin(), *transfers_.back());
    }
    queue_.submit(vk::SubmitInfo().setCommandBuffers(commands));
  }

  // For host memory that is not pinned. It waits for the device.
  void copy_by_staging(char* to, const char* from, int64_t bytes, Direction direction) {
    if (direction == Direction::kOnDevice) throw std::logic_error("a copy names an address outside its memory");
    if (staging_ == nullptr) staging_ = allocate_own(kStagingBytes, true);
    const bool uploads = direction == Direction::kToDevice;
    for (int64_t done = 0; done < bytes; done += kStagingBytes) {
      const int64_t some = std::min(bytes - done, kStagingBytes);
      if (uploads) std::memcpy(staging_, from + done, some);
      const VulkanMemory::Place source = memory_.find(uploads ? staging_ : from + done, uploads).value();
      const VulkanMemory::Place target = memory_.find(uploads ? to + done : staging_, !uploads).value();
      transfer().copyBuffer(source.buffer, target.buffer, vk::BufferCopy(source.offset, target.offset, some));
      if (finish() != nullptr) return;
      if (!uploads) std::memcpy(to + done, staging_, some);
    }
  }

  void add_graph(std::span<const Launch> launches) {
    const auto [arguments, submissions] = dispatches_of(launches, adapter_.matrices);
    Graph& graph = graphs_.emplace_back(Graph{allocate_own(arguments.size(), false)});
    copy(graph.arguments, arguments.data(), arguments.size(), Direction::kToDevice);
    for (const std::vector<Dispatch>& dispatches : submissions) {
      const auto& commands =
          graph.submissions.emplace_back(begin_commands(vk::CommandBufferUsageFlagBits::eSimultaneousUse));
      for (const Dispatch& dispatch : dispatches) {
        if (!dispatch.joins_last) add_barrier(commands);
        pipelines_.record(commands, dispatch, graph.arguments);
      }
      add_barrier_for_host(commands);
      commands.end();
    }
  }

  Adapter adapter_;
  VulkanMemory memory_{adapter_};
  VulkanPipelines pipelines_{adapter_};
  vk::raii::Queue queue_{adapter_.device, adapter_.queue_family, 0};
  vk::raii::CommandPool pool_{adapter_.device, vk::CommandPoolCreateInfo({}, adapter_.queue_family)};
  std::vector<vk::raii::CommandBuffer> transfers_;
  bool transferring_ = false;  // the last of those has not been submitted
  std::vector<Graph> graphs_;
  void* staging_ = nullptr;
};

// Loading the drivers takes time and memory, which a machine without a GPU need not spend.
bool may_have_hardware() {
#ifdef __linux__
  std::error_code ignored;
  return std::ranges::any_of(std::array{"/dev/dri", "/dev/nvidiactl", "/dev/dxg"},
                             [&](const char* node) { return std::filesystem::exists(node, ignored); });
#else
  return true;
#endif
}

int count_devices(bool hardware_only, const char** reason) try {
  if (hardware_only && !may_have_hardware()) return 0;
  return std::ranges::count_if(adapters(), [&](const vk::raii::PhysicalDevice& adapter) {
    return !hardware_only || kind_of(adapter) != AdapterKind::kSoftware;
  });
} catch (const std::exception& error) {
  *reason = kept_reason(std::string("no driver could be loaded: ") + error.what());
  return 0;
}

int count_best_devices() { return std::ranges::count(adapters(), kind_of(adapters().front()), kind_of); }

Device* open_device(int index, const char** reason) try {
  return new VulkanDevice(adapters()[index]);
} catch (const std::exception& error) {
  *reason = kept_reason(error.what());
  return nullptr;
}

}  // namespace
}  // namespace quern::gpu

extern "C" __attribute__((visibility("default"))) const quern::gpu::Module* quern_gpu_module() {
  using namespace quern::gpu;
  static const Module module = {kModuleVersion, count_devices, open_device, count_best_devices};
  return &module;
}
