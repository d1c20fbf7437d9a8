# Builds libquern-vulkan.so beside the program, with the shaders' SPIR-V in it, if Vulkan's headers are found.
if(NOT QUERN_GPU OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_path(QUERN_VULKAN_INCLUDE_DIR vulkan/vulkan_raii.hpp)
if(QUERN_VULKAN_INCLUDE_DIR)
  file(STRINGS ${QUERN_VULKAN_INCLUDE_DIR}/vulkan/vulkan_core.h has_version REGEX "define VK_VERSION_1_3")
endif()
if(NOT has_version)
  message(NOTICE "The vulkan module is left out: it needs the headers of Vulkan 1.3, as in libvulkan-dev.")
  return()
endif()

set(shaders ${PROJECT_SOURCE_DIR}/src/backends/gpu/shaders)
file(GLOB spirv_files CONFIGURE_DEPENDS ${shaders}/generated/*.spv)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${spirv_files})
set(spirv_cases "")
foreach(path ${spirv_files})
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} words HEX)
  string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1," words ${words})
  string(APPEND spirv_cases "  if (static constexpr uint32_t kWords[] = {${words}}; shader == \"${name}\") return kWords;\n")
endforeach()
file(CONFIGURE OUTPUT spirv.cpp @ONLY CONTENT [[
#include "backends/gpu/shaders/module/spirv.h"
std::span<const uint32_t> quern::gpu::spirv_of(std::string_view shader) {
@spirv_cases@  return {};
}
]])

add_library(quern_shaders STATIC ${shaders}/module/dispatches.cpp ${PROJECT_BINARY_DIR}/spirv.cpp)
target_include_directories(quern_shaders PUBLIC src)
target_include_directories(quern_shaders SYSTEM INTERFACE ${QUERN_VULKAN_INCLUDE_DIR})
target_link_libraries(quern_shaders INTERFACE ${CMAKE_DL_LIBS})
add_library(quern-vulkan MODULE ${shaders}/module/vulkan_module.cpp)
target_link_libraries(quern-vulkan PRIVATE quern_shaders)
add_dependencies(quern quern-vulkan)
install(TARGETS quern-vulkan LIBRARY DESTINATION lib/quern)
