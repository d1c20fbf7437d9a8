// A stand-in for the Objective-C runtime and for Metal, which runs the shaders on the emulator. It aborts at an unknown
// selector, and at a breach of those of Metal's rules that it knows. These variables are read when they are needed:
//
//   QUERN_EMULATOR_ORDER   as in ../module.cpp
//   QUERN_EMULATOR_LANES   of a SIMD group: 32 as on Apple's GPUs, or 64 as on AMD's under Vulkan
//   QUERN_EMULATOR_MATRIX  the rows, tokens and depth of a matrix instruction, as in 161632, to stand for Vulkan's
//   QUERN_EMULATOR_COUNT   if 1, each matvec prints how many of its lanes multiplied
//   QUERN_EMULATOR_REJECT  the name of a shader that does not compile
//   QUERN_EMULATOR_FAULT   this command buffer fails, counted from 1
#include <algorithm>
#include <array>
#include <cstring>
#include <iostream>
#include <map>
#include <mutex>
#include <set>

#include "backends/gpu/shaders/module/objc.h"
#include "backends/gpu/shaders/module/shader_code.h"
#include "gpu_emulator/graph.h"
#include "gpu_emulator/metal/shaders.h"
#include "gpu_emulator/settings.h"

namespace quern::emulator {
namespace {

using gpu::objc::Id;
using Size = std::array<uint64_t, 3>;

void require(bool holds, std::string_view rule) {
  if (holds) return;
  std::cerr << "Metal's stand-in: " << rule << '\n';
  std::abort();
}

// Every kind of object in one, with the fields that its kind needs. A class is an object too.
struct Object {
  std::string kind;
  int references = 1;
  std::string text;
  std::vector<char> bytes;  // of a buffer, or an encoder's constants
  // From compile options, constants and functions to a pipeline, and from there to an encoder.
  bool fast_math = true;
  const MetalShader* shader = nullptr;
  std::vector<int> constants;
  uint64_t max_threads = 0;
  // A command buffer, which is also its own encoder.
  enum { kNew, kEncoding, kEncoded, kCommitted } stage = kNew;
  std::set<Id> resident;
  std::vector<KernelRun> kernels;
  Id error = nullptr;
};

Object& at(Id object) { return *static_cast<Object*>(object); }

std::mutex mutex;  // guards the next two, and the fibers
std::set<Id> buffers;
int64_t commits = 0;
thread_local std::vector<std::vector<Id>> pools;

Id create(Object object) { return new Object(std::move(object)); }

Id autoreleased(Object object) {
  require(!pools.empty(), "there is no autorelease pool");
  return pools.back().emplace_back(create(std::move(object)));
}

void release(Id object) {
  if (--at(object).references > 0) return;
  if (at(object).error != nullptr) release(at(object).error);
  const std::lock_guard lock(mutex);
  buffers.erase(object);
  delete &at(object);
}

Id new_library(Id source, Id options, Id* error) {
  require(!at(options).fast_math, "fast maths is on");
  const auto found = std::ranges::find(metal_shaders(), at(source).text,
                                       [](const MetalShader& one) { return gpu::metal_of(one.name); });
  require(found != metal_shaders().end(), "the source is none of the shaders");
  const char* rejected = std::getenv("QUERN_EMULATOR_REJECT");
  if (rejected == nullptr || found->name != rejected) return create({.kind = "MTLLibrary", .shader = &*found});
  *error = autoreleased({.kind = "NSError", .text = "program_source:1:1: error: it was rejected"});
  return nullptr;
}

struct LaneCount {
  explicit LaneCount(size_t lanes) : products(lanes) {}
  ~LaneCount() {
    std::cerr << "matvec: " << products.size() - std::ranges::count(products, 0) << " of " << products.size()
              << " lanes multiplied\n";
  }

  std::vector<int64_t> products;
};

void dispatch(Object& encoder, Size grid, Size threads) {
  require(encoder.stage == Object::kEncoding && encoder.shader != nullptr, "the encoder is not ready");
  require(threads == Size{encoder.max_threads, 1, 1}, "the threads are not the pipeline's");
  gpu::ShaderConstants given = {};
  std::memcpy(&given, encoder.bytes.data(), sizeof given);
  const int lanes = setting("QUERN_EMULATOR_LANES", 32);
  std::vector<int> constants = encoder.constants;
  if (const int shape = setting("QUERN_EMULATOR_MATRIX", 0); shape != 0 && encoder.shader->name == "matmul_matrices")
    std::ranges::copy(std::array{shape / 10000, shape / 100 % 100, shape % 100}, &constants[kFirstShapeConstant]);
  std::shared_ptr<LaneCount> count;
  if (setting("QUERN_EMULATOR_COUNT", 0) == 1 && encoder.shader->name == "matvec")
    count = std::make_shared<LaneCount>(grid[0] * grid[1] * kThreads);
  const auto body = [given, lanes, shader = encoder.shader, constants, count](void* shared) {
    wait_for_inputs();
    lane_products = count ? count->products.data() : nullptr;
    simd_lanes = lanes;
    std::ranges::copy(constants, function_constants);
    next_shared = static_cast<char*>(shared);
    shared_end = next_shared + kThreadgroupBytes;
    shader->run(given);
  };
  encoder.kernels.push_back(
      {body,
       {static_cast<unsigned>(grid[0]), static_cast<unsigned>(grid[1]), static_cast<unsigned>(grid[2])},
       kThreadgroupBytes,
       lanes,
       static_cast<Order>(setting("QUERN_EMULATOR_ORDER", 2)),
       static_cast<int>(threads[0])});
}

// The work waits until now, so the host cannot get away with reading a result early.
void complete(Object& commands) {
  require(commands.stage == Object::kCommitted, "it waits for commands that were not committed");
  const std::lock_guard lock(mutex);
  const char* fault =
      ++commits == setting("QUERN_EMULATOR_FAULT", 0) ? "a page fault was emulated" : run_graph(commands.kernels);
  commands.kernels.clear();
  if (fault != nullptr) commands.error = create({.kind = "NSError", .text = fault});
}

template <class Lambda>
void* method(Lambda lambda) {
  return reinterpret_cast<void*>(+lambda);
}

void advance(Id commands, int from) {
  require(at(commands).stage == from, "a command buffer's calls are out of order");
  at(commands).stage = static_cast<decltype(Object::stage)>(from + 1);
}

// By "kind selector", or by the selector alone for all kinds.
std::map<std::string, void*, std::less<>> methods() {
  constexpr uint64_t kMemoryBytes = 1 << 30;
  return {
      {"retain", method([](Id self, void*) { return ++at(self).references, self; })},
      {"release", method([](Id self, void*) { release(self); })},
      {"init", method([](Id self, void*) { return self; })},
      {"Class alloc", method([](Id self, void*) { return create({at(self).text}); })},
      {"Class stringWithCString:encoding:",
       method([](Id, void*, const char* text, uint64_t) { return autoreleased({.kind = "NSString", .text = text}); })},
      {"NSString UTF8String", method([](Id self, void*) { return at(self).text.c_str(); })},
      {"NSError localizedDescription",
       method([](Id self, void*) { return autoreleased({.kind = "NSString", .text = at(self).text}); })},
      {"NSArray count", method([](Id, void*) { return uint64_t{1}; })},
      {"NSArray objectAtIndex:", method([](Id, void*, uint64_t) -> Id {
         static Object device = {"MTLDevice"};
         return &device;
       })},
      {"MTLDevice name",
       method([](Id, void*) { return autoreleased({.kind = "NSString", .text = "emulated Apple GPU"}); })},
      {"MTLDevice supportsFamily:", method([](Id, void*, int64_t) { return true; })},
      {"MTLDevice hasUnifiedMemory", method([](Id, void*) { return true; })},
      {"MTLDevice recommendedMaxWorkingSetSize", method([](Id, void*) { return kMemoryBytes; })},
      {"MTLDevice maxBufferLength", method([](Id, void*) { return kMemoryBytes / 2; })},
      {"MTLDevice currentAllocatedSize", method([](Id, void*) {
         const std::lock_guard lock(mutex);
         uint64_t total = 0;
         for (Id buffer : buffers) total += at(buffer).bytes.size();
         return total;
       })},
      {"MTLDevice newCommandQueue", method([](Id, void*) { return create({"MTLCommandQueue"}); })},
      {"MTLDevice newBufferWithLength:options:", method([](Id, void*, uint64_t bytes, uint64_t) {
         const std::lock_guard lock(mutex);
         return *buffers
                     .insert(create({.kind = "MTLBuffer", .bytes = std::vector(bytes, static_cast<char>(kUnwritten))}))
                     .first;
       })},
      {"MTLDevice newLibraryWithSource:options:error:",
       method([](Id, void*, Id source, Id options, Id* error) { return new_library(source, options, error); })},
      {"MTLDevice newComputePipelineStateWithDescriptor:options:reflection:error:",
       method([](Id, void*, Id descriptor, uint64_t, Id*, Id*) {
         Object state = at(descriptor);
         state.kind = "MTLComputePipelineState";
         return create(state);
       })},
      {"MTLComputePipelineState threadExecutionWidth",
       method([](Id, void*) -> uint64_t { return setting("QUERN_EMULATOR_LANES", 32); })},
      {"MTLBuffer contents", method([](Id self, void*) -> void* { return at(self).bytes.data(); })},
      {"MTLBuffer gpuAddress",
       method([](Id self, void*) { return reinterpret_cast<uint64_t>(at(self).bytes.data()); })},
      {"MTLCompileOptions setFastMathEnabled:", method([](Id self, void*, bool on) { at(self).fast_math = on; })},
      {"MTLFunctionConstantValues setConstantValue:type:atIndex:",
       method([](Id self, void*, const void* value, uint64_t, uint64_t index) {
         at(self).constants.resize(std::max<size_t>(at(self).constants.size(), index + 1));
         at(self).constants[index] = *static_cast<const int*>(value);
       })},
      {"MTLLibrary newFunctionWithName:constantValues:error:", method([](Id self, void*, Id name, Id values, Id*) {
         require(std::strstr(gpu::metal_of(at(self).shader->name),
                             ("[[kernel]] void " + at(name).text + "(").c_str()) != nullptr,
                 "there is no such function");
         return create({.kind = "MTLFunction", .shader = at(self).shader, .constants = at(values).constants});
       })},
      {"MTLComputePipelineDescriptor setComputeFunction:", method([](Id self, void*, Id function) {
         at(self).shader = at(function).shader;
         at(self).constants = at(function).constants;
       })},
      {"MTLComputePipelineDescriptor setMaxTotalThreadsPerThreadgroup:",
       method([](Id self, void*, uint64_t threads) { at(self).max_threads = threads; })},
      {"MTLCommandQueue commandBuffer", method([](Id, void*) { return autoreleased({"MTLCommandBuffer"}); })},
      {"MTLCommandBuffer computeCommandEncoderWithDispatchType:",
       method([](Id self, void*, uint64_t) { return advance(self, Object::kNew), self; })},
      {"MTLCommandBuffer useResources:count:usage:", method([](Id self, void*, Id* used, uint64_t count, uint64_t) {
         at(self).resident.insert(used, used + count);
       })},
      {"MTLCommandBuffer memoryBarrierWithScope:", method([](Id self, void*, uint64_t) {
         require(at(self).stage == Object::kEncoding, "the encoder is not ready");
       })},
      {"MTLCommandBuffer setComputePipelineState:", method([](Id self, void*, Id state) {
         at(self).shader = at(state).shader;
         at(self).constants = at(state).constants;
         at(self).max_threads = at(state).max_threads;
       })},
      {"MTLCommandBuffer setBytes:length:atIndex:",
       method([](Id self, void*, const void* bytes, uint64_t length, uint64_t) {
         at(self).bytes.assign(static_cast<const char*>(bytes), static_cast<const char*>(bytes) + length);
       })},
      {"MTLCommandBuffer dispatchThreadgroups:threadsPerThreadgroup:",
       method([](Id self, void*, Size grid, Size threads) { dispatch(at(self), grid, threads); })},
      {"MTLCommandBuffer endEncoding", method([](Id self, void*) { advance(self, Object::kEncoding); })},
      {"MTLCommandBuffer commit", method([](Id self, void*) {
         require(!at(self).resident.empty(), "no buffer is resident");
         advance(self, Object::kEncoded);
       })},
      {"MTLCommandBuffer waitUntilCompleted", method([](Id self, void*) { complete(at(self)); })},
      {"MTLCommandBuffer error", method([](Id self, void*) { return at(self).error; })},
  };
}

// A selector is its own name, and an object stands for its class.
void* implementation_of(Id object, void* selector) {
  static const auto all = methods();
  const std::string name = at(object).kind + ' ' + static_cast<const char*>(selector);
  const auto found = all.contains(name) ? all.find(name) : all.find(static_cast<const char*>(selector));
  require(found != all.end(), "unrecognized selector: " + name);
  return found->second;
}

Id class_named(const char* name) {
  thread_local std::map<std::string, Object> classes;
  return &classes.try_emplace(name, Object{.kind = "Class", .text = name}).first->second;
}

}  // namespace
}  // namespace quern::emulator

void* quern::gpu::objc::runtime_symbol(const char* name) {
  using namespace emulator;
  static const std::map<std::string_view, void*> functions = {
      {"sel_registerName", method([](const char* selector) -> void* { return const_cast<char*>(selector); })},
      {"object_getClass", method([](Id object) { return object; })},
      {"class_getMethodImplementation", method(implementation_of)},
      {"objc_getClass", method(emulator::class_named)},
      {"objc_autoreleasePoolPush", method([]() -> void* { return &pools.emplace_back(); })},
      {"objc_autoreleasePoolPop", method([](void*) {
         std::ranges::for_each(pools.back(), release);
         pools.pop_back();
       })},
      {"MTLCopyAllDevices", method([] { return create({"NSArray"}); })},
  };
  return functions.at(name);
}
