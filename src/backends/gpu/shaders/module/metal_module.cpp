// The module for Metal, on Apple silicon. The host can reach all of the device's memory, so it does the copying itself.
#include <array>
#include <bit>
#include <cstring>

#include "backends/gpu/shaders/module/address_map.h"
#include "backends/gpu/shaders/module/metal_pipelines.h"
#include "backends/gpu/shaders/module/shader_device.h"

namespace quern::gpu {
namespace {

using objc::Id;
using objc::send;

// Values of Metal's enums.
constexpr int64_t kFamilyMetal3 = 5001;
constexpr uint64_t kSharedStorage = 0;
constexpr uint64_t kConcurrentDispatch = 1;
constexpr uint64_t kReadAndWrite = 3;
constexpr uint64_t kBufferScope = 1;

// Passed as MTLSize is.
using Size = std::array<uint64_t, 3>;
Size size_of(Grid grid) {
  return {static_cast<uint64_t>(grid.x), static_cast<uint64_t>(grid.y), static_cast<uint64_t>(grid.z)};
}

class MetalDevice final : public ShaderDevice {
 public:
  explicit MetalDevice(Id device) : device_(device), pipelines_(device) {
    const objc::AutoreleasePool pool;
    const std::string name = objc::text_of(send<Id>(device, "name"));
    // Addresses of buffers came with Metal 3.
    if (!send<bool>(device, "supportsFamily:", kFamilyMetal3) || !send<bool>(device, "hasUnifiedMemory"))
      throw std::runtime_error(name + " lacks Metal 3 or unified memory; Apple silicon with macOS 13 has both");
    queue_.reset(send<Id>(device, "newCommandQueue"));
    if (queue_ == nullptr) throw std::runtime_error(name + " gives no command queue");
    describe(name.c_str(), send<uint64_t>(device, "recommendedMaxWorkingSetSize"),
             send<uint64_t>(device, "maxBufferLength"));
  }
  ~MetalDevice() override { finish(); }

  int64_t free_bytes() override { return info().total_bytes - send<uint64_t>(device_, "currentAllocatedSize"); }

  void* allocate(int64_t bytes, bool on_host) override {
    objc::Owned buffer(send<Id>(device_, "newBufferWithLength:options:", static_cast<uint64_t>(bytes), kSharedStorage));
    if (buffer == nullptr) return nullptr;
    auto* contents = static_cast<char*>(send<void*>(buffer.get(), "contents"));
    auto* address = std::bit_cast<char*>(send<uint64_t>(buffer.get(), "gpuAddress"));
    char* start = on_host ? contents : address;
    blocks_[on_host].emplace(start, Block{std::move(buffer), bytes, contents, address});
    return start;
  }
  void release(void* memory, bool on_host) override {
    finish();
    blocks_[on_host].erase(memory);
  }
  void* address_for_kernels(void* pinned) override {
    const auto [block, offset] = blocks_[1].locate(pinned);
    return block->address + offset;
  }

  void clear(void* memory, int64_t bytes) override {
    if (finish() == nullptr) std::memset(contents_at(memory), 0, bytes);
  }
  void copy(void* to, const void* from, int64_t bytes, Direction direction) override {
    if (finish() != nullptr) return;
    std::memcpy(direction == Direction::kToHost ? to : contents_at(to),
                direction == Direction::kToDevice ? from : contents_at(from), bytes);
  }

  int record(const Launch* launches, int count) override {
    attempt([&] {
      const auto [bytes, submissions] = dispatches_of({launches, static_cast<size_t>(count)}, matrices());
      void* arguments = allocate(std::ssize(bytes), false);
      if (arguments == nullptr) throw std::runtime_error("it is out of memory");
      std::memcpy(contents_at(arguments), bytes.data(), bytes.size());
      Graph& graph = graphs_.emplace_back(Graph{arguments});
      for (const std::vector<Dispatch>& dispatches : submissions) {
        Submission& submission = graph.submissions.emplace_back();
        for (const Dispatch& dispatch : dispatches)
          submission.emplace_back(dispatch, pipelines_.get(dispatch.pipeline));
      }
    });
    return static_cast<int>(graphs_.size()) - 1;
  }
  void replay(int graph) override {
    attempt([&] {
      for (const Submission& submission : graphs_[graph].submissions) encode(submission, graphs_[graph].arguments);
    });
  }
  void forget_graphs() override {
    for (const Graph& graph : std::exchange(graphs_, {})) release(graph.arguments, false);
  }

  const char* finish() override {
    for (const objc::Owned& commands : std::exchange(running_, {})) {
      send(commands.get(), "waitUntilCompleted");
      attempt([&] {
        const objc::AutoreleasePool pool;
        if (const Id error = send<Id>(commands.get(), "error")) throw std::runtime_error(objc::message_of(error));
      });
    }
    return fault();
  }

 private:
  // Only a pipeline knows how many lanes a SIMD group has.
  std::optional<MatrixShape> matrices() {
    const int lanes = send<uint64_t>(pipelines_.get({"mix"}), "threadExecutionWidth");
    const MatrixShape shape = {8, 8, 8, lanes};
    return shape.is_usable() ? std::optional(shape) : std::nullopt;
  }

  struct Block {
    objc::Owned buffer;
    int64_t bytes;
    char* contents;
    char* address;  // for shaders
  };

  using Submission = std::vector<std::pair<Dispatch, Id>>;  // with each one's pipeline state
  struct Graph {
    void* arguments;
    std::vector<Submission> submissions;
  };

  void* contents_at(const void* address) const {
    const auto [block, offset] = blocks_[0].locate(address);
    return block->contents + offset;
  }

  // A command buffer runs only once.
  void encode(const Submission& submission, const void* arguments) {
    const objc::AutoreleasePool pool;
    const Id commands = send<Id>(queue_.get(), "commandBuffer");
    const Id encoder = commands != nullptr
                           ? send<Id>(commands, "computeCommandEncoderWithDispatchType:", kConcurrentDispatch)
                           : nullptr;
    if (encoder == nullptr) throw std::runtime_error("it gives no command buffer");
    // Metal cannot see which buffers are reached by address.
    std::vector<Id> buffers;
    for (const AddressMap<Block>& blocks : blocks_) {
      for (const auto& [start, block] : blocks) buffers.push_back(block.buffer.get());
    }
    send(encoder, "useResources:count:usage:", buffers.data(), uint64_t{buffers.size()}, kReadAndWrite);
    for (const auto& [dispatch, state] : submission) {
      const ShaderConstants constants = dispatch.constants(arguments);
      if (!dispatch.joins_last) send(encoder, "memoryBarrierWithScope:", kBufferScope);
      send(encoder, "setComputePipelineState:", state);
      send(encoder, "setBytes:length:atIndex:", static_cast<const void*>(&constants), uint64_t{sizeof constants},
           uint64_t{0});
      send(encoder, "dispatchThreadgroups:threadsPerThreadgroup:", size_of(dispatch.grid),
           size_of({dispatch.pipeline.threads}));
    }
    send(encoder, "endEncoding");
    send(commands, "commit");
    running_.emplace_back(send<Id>(commands, "retain"));
  }

  Id device_;
  MetalPipelines pipelines_;
  objc::Owned queue_;
  AddressMap<Block> blocks_[2];  // the device's and the host's, whose addresses may coincide
  std::vector<Graph> graphs_;
  std::vector<objc::Owned> running_;
};

// The default device may be null in a program without CoreGraphics. The array is kept for good.
Id all_devices() {
  static const Id devices = objc::function<Id>("MTLCopyAllDevices")();
  return devices;
}

int count_devices(bool /*hardware_only*/, const char** reason) try {
  return all_devices() != nullptr ? static_cast<int>(send<uint64_t>(all_devices(), "count")) : 0;
} catch (const std::exception& error) {
  *reason = kept_reason(error.what());
  return 0;
}

Device* open_device(int index, const char** reason) try {
  return new MetalDevice(send<Id>(all_devices(), "objectAtIndex:", static_cast<uint64_t>(index)));
} catch (const std::exception& error) {
  *reason = kept_reason(error.what());
  return nullptr;
}

}  // namespace
}  // namespace quern::gpu

extern "C" __attribute__((visibility("default"))) const quern::gpu::Module* quern_gpu_module() {
  using namespace quern::gpu;
  static const Module module = {kModuleVersion, count_devices, open_device};
  return &module;
}
