// Vulkan's buffers, under the plain addresses that the planner works with.
#pragma once

#include <bit>
#include <optional>

#include "backends/gpu/shaders/module/address_map.h"
#include "backends/gpu/shaders/module/vulkan_adapter.h"

namespace quern::gpu {

class VulkanMemory {
 public:
  struct Place {
    vk::Buffer buffer;
    vk::DeviceSize offset;
    uint64_t device_address;
  };

  explicit VulkanMemory(const Adapter& adapter) : adapter_(adapter), kinds_(adapter.physical.getMemoryProperties()) {
    const auto is_budget = [](const vk::ExtensionProperties& extension) {
      return std::string_view(extension.extensionName.data()) == VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
    };
    has_budget_ = std::ranges::any_of(adapter.physical.enumerateDeviceExtensionProperties(), is_budget);
    const std::optional<uint32_t> own = type_with(vk::MemoryPropertyFlagBits::eDeviceLocal, ~0U);
    if (!own) throw std::runtime_error(adapter.name + " reports no memory");
    heap_ = kinds_.memoryTypes[*own].heapIndex;
  }

  int64_t total_bytes() const { return kinds_.memoryHeaps[heap_].size; }

  int64_t free_bytes() const {
    if (!has_budget_) return total_bytes() - used_;
    using Budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT;
    const auto all = adapter_.physical.getMemoryProperties2<vk::PhysicalDeviceMemoryProperties2, Budget>();
    return static_cast<int64_t>(all.get<Budget>().heapBudget[heap_]) - all.get<Budget>().heapUsage[heap_];
  }

  // The host's address for memory `on_host`, and otherwise the device's. Null if there is too little.
  void* allocate(int64_t bytes, bool on_host) try {
    if (bytes > adapter_.max_allocation) return nullptr;
    using Use = vk::BufferUsageFlagBits;
    using Has = vk::MemoryPropertyFlagBits;
    const vk::raii::Device& device = adapter_.device;
    vk::raii::Buffer buffer(device, vk::BufferCreateInfo({}, bytes,
                                                         Use::eStorageBuffer | Use::eShaderDeviceAddress |
                                                             Use::eTransferSrc | Use::eTransferDst));
    const vk::MemoryRequirements needs = buffer.getMemoryRequirements();
    const vk::MemoryPropertyFlags wanted = on_host ? Has::eHostVisible | Has::eHostCoherent : Has::eDeviceLocal;
    // The host reads uncached memory very slowly.
    const uint32_t type = type_with(on_host ? wanted | Has::eHostCached : wanted, needs.memoryTypeBits)
                              .value_or(type_with(wanted, needs.memoryTypeBits).value());
    const vk::MemoryAllocateFlagsInfo flags(vk::MemoryAllocateFlagBits::eDeviceAddress);
    vk::raii::DeviceMemory memory(device, vk::MemoryAllocateInfo(needs.size, type).setPNext(&flags));
    buffer.bindMemory(*memory, 0);
    const uint64_t address = device.getBufferAddress({*buffer});
    void* start = on_host ? memory.mapMemory(0, bytes) : std::bit_cast<void*>(address);
    blocks_[on_host].emplace(start, Block{std::move(memory), std::move(buffer), bytes, address});
    used_ += on_host ? 0 : bytes;
    return start;
  } catch (const vk::OutOfDeviceMemoryError&) {
    return nullptr;
  } catch (const vk::OutOfHostMemoryError&) {
    return nullptr;
  }

  void release(void* start, bool on_host) {
    const int64_t bytes = blocks_[on_host].extract(start).mapped().bytes;
    used_ -= on_host ? 0 : bytes;
  }

  // Nothing for host memory that is not pinned.
  std::optional<Place> find(const void* address, bool on_host) const {
    const auto [block, offset] = blocks_[on_host].locate(address);
    if (block == nullptr) return std::nullopt;
    return Place{*block->buffer, static_cast<vk::DeviceSize>(offset), block->device_address + offset};
  }

 private:
  struct Block {
    vk::raii::DeviceMemory memory;
    vk::raii::Buffer buffer;
    int64_t bytes;
    uint64_t device_address;
  };

  // Drivers list the types so that the first that will do is the best.
  std::optional<uint32_t> type_with(vk::MemoryPropertyFlags wanted, uint32_t allowed) const {
    for (uint32_t type = 0; type < kinds_.memoryTypeCount; ++type) {
      if ((allowed >> type & 1) != 0 && (kinds_.memoryTypes[type].propertyFlags & wanted) == wanted) return type;
    }
    return std::nullopt;
  }

  const Adapter& adapter_;
  vk::PhysicalDeviceMemoryProperties kinds_;
  bool has_budget_ = false;
  uint32_t heap_ = 0;
  int64_t used_ = 0;
  // The device's and the host's, whose addresses may coincide.
  AddressMap<Block> blocks_[2];
};

}  // namespace quern::gpu
