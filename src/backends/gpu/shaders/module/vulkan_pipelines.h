// Has the driver compile each specialization of a shader when it is first needed.
#pragma once

#include <map>

#include "backends/gpu/shaders/module/dispatches.h"
#include "backends/gpu/shaders/module/shader_code.h"
#include "backends/gpu/shaders/module/vulkan_adapter.h"

namespace quern::gpu {

class VulkanPipelines {
 public:
  explicit VulkanPipelines(const Adapter& adapter)
      : adapter_(adapter), layout_(adapter.device, vk::PipelineLayoutCreateInfo({}, {}, kConstants)) {}

  vk::Pipeline get(const Pipeline& pipeline) {
    auto found = compiled_.find(pipeline);
    if (found == compiled_.end()) found = compiled_.emplace(pipeline, compile(pipeline)).first;
    return *found->second;
  }

  void record(const vk::raii::CommandBuffer& commands, const Dispatch& dispatch, const void* arguments) {
    const auto [x, y, z] = dispatch.grid;
    commands.bindPipeline(vk::PipelineBindPoint::eCompute, get(dispatch.pipeline));
    commands.pushConstants<ShaderConstants>(*layout_, kConstants.stageFlags, 0, dispatch.constants(arguments));
    commands.dispatch(x, y, z);
  }

 private:
  static constexpr vk::PushConstantRange kConstants = {vk::ShaderStageFlagBits::eCompute, 0, sizeof(ShaderConstants)};

  vk::raii::Pipeline compile(const Pipeline& pipeline) const {
    const std::span<const uint32_t> code = spirv_of(pipeline.shader);
    const vk::raii::ShaderModule module(adapter_.device,
                                        vk::ShaderModuleCreateInfo({}, code.size_bytes(), code.data()));
    const std::vector<int>& values = pipeline.specialization;
    std::vector<vk::SpecializationMapEntry> entries(values.size());
    for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = vk::SpecializationMapEntry(id, 4 * id, sizeof(int));
    const vk::SpecializationInfo specialization(entries.size(), entries.data(), sizeof(int) * values.size(),
                                                values.data());
    vk::PipelineShaderStageCreateInfo stage(vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups,
                                            vk::ShaderStageFlagBits::eCompute, *module, "main", &specialization);
    const vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo lanes(adapter_.subgroup_size);
    if (adapter_.subgroup_size != 0) stage.setPNext(&lanes);
    return {adapter_.device, nullptr, vk::ComputePipelineCreateInfo({}, stage, *layout_)};
  }

  const Adapter& adapter_;
  vk::raii::PipelineLayout layout_;
  std::map<Pipeline, vk::raii::Pipeline> compiled_;
};

}  // namespace quern::gpu
