// Has Metal compile each shader, and each specialization of it, when it is first needed.
#pragma once

#include <map>
#include <stdexcept>

#include "backends/gpu/shaders/module/dispatches.h"
#include "backends/gpu/shaders/module/objc.h"
#include "backends/gpu/shaders/module/shader_code.h"

namespace quern::gpu {

class MetalPipelines {
 public:
  explicit MetalPipelines(objc::Id device) : device_(device) {}

  // Throws with the compiler's message.
  objc::Id get(const Pipeline& pipeline) {
    objc::Owned& state = states_[pipeline];
    if (state == nullptr) state = compile(pipeline);
    return state.get();
  }

 private:
  using Id = objc::Id;
  static constexpr uint64_t kDataTypeInt = 29;

  // Sends a message whose last argument takes an error.
  template <class... Arguments>
  static objc::Owned create(std::string_view shader, Id object, const char* selector, Arguments... arguments) {
    Id error = nullptr;
    objc::Owned made(objc::send<Id>(object, selector, arguments..., &error));
    if (made == nullptr)
      throw std::runtime_error("the shader " + std::string(shader) + " does not compile: " + objc::message_of(error));
    return made;
  }

  Id library_of(std::string_view shader) {
    objc::Owned& library = libraries_[shader];
    if (library != nullptr) return library.get();
    // Fast maths would reorder sums, and drop the checks for NaN.
    const objc::Owned options = objc::make("MTLCompileOptions");
    objc::send(options.get(), "setFastMathEnabled:", false);
    library = create(shader, device_, "newLibraryWithSource:options:error:", objc::string_of(metal_of(shader)),
                     options.get());
    return library.get();
  }

  objc::Owned compile(const Pipeline& pipeline) {
    const objc::AutoreleasePool pool;
    const objc::Owned constants = objc::make("MTLFunctionConstantValues");
    for (uint64_t id = 0; id < pipeline.specialization.size(); ++id) {
      const void* value = &pipeline.specialization[id];
      objc::send(constants.get(), "setConstantValue:type:atIndex:", value, kDataTypeInt, id);
    }
    const objc::Owned function =
        create(pipeline.shader, library_of(pipeline.shader),
               "newFunctionWithName:constantValues:error:", objc::string_of("main_0"), constants.get());
    // Or the compiler may use so many registers that a block cannot have all its threads.
    const objc::Owned descriptor = objc::make("MTLComputePipelineDescriptor");
    objc::send(descriptor.get(), "setComputeFunction:", function.get());
    objc::send(descriptor.get(), "setMaxTotalThreadsPerThreadgroup:", static_cast<uint64_t>(pipeline.threads));
    return create(pipeline.shader, device_,
                  "newComputePipelineStateWithDescriptor:options:reflection:error:", descriptor.get(), uint64_t{0},
                  static_cast<Id*>(nullptr));
  }

  Id device_;
  std::map<std::string_view, objc::Owned> libraries_;
  std::map<Pipeline, objc::Owned> states_;
};

}  // namespace quern::gpu
