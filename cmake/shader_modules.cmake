# The library quern_shaders holds the generated shaders. With it, the Metal module is built beside the program on macOS,
# and elsewhere the Vulkan module, if Vulkan's headers are found.
set(shaders ${PROJECT_SOURCE_DIR}/src/backends/gpu/shaders)
file(GLOB metal_files CONFIGURE_DEPENDS ${shaders}/generated/*.metal)
set(spirv_cases "")
set(metal_cases "")
foreach(path ${metal_files})
  get_filename_component(name ${path} NAME_WE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path} ${shaders}/generated/${name}.spv)
  file(READ ${shaders}/generated/${name}.spv words HEX)
  string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1," words ${words})
  string(APPEND spirv_cases "  if (static constexpr uint32_t kWords[] = {${words}}; shader == \"${name}\") return kWords;\n")
  file(READ ${path} text)
  string(APPEND metal_cases "  if (shader == \"${name}\") return R\"metal(${text})metal\";\n")
endforeach()
file(CONFIGURE OUTPUT spirv_code.cpp @ONLY CONTENT [[
#include "backends/gpu/shaders/module/shader_code.h"
std::span<const uint32_t> quern::gpu::spirv_of(std::string_view shader) {
@spirv_cases@  return {};
}
]])
file(CONFIGURE OUTPUT metal_code.cpp @ONLY CONTENT [[
#include "backends/gpu/shaders/module/shader_code.h"
const char* quern::gpu::metal_of(std::string_view shader) {
@metal_cases@  return "";
}
]])
add_library(quern_shaders STATIC EXCLUDE_FROM_ALL ${shaders}/module/dispatches.cpp ${PROJECT_BINARY_DIR}/spirv_code.cpp
                                                  ${PROJECT_BINARY_DIR}/metal_code.cpp)
target_include_directories(quern_shaders PUBLIC src)

function(quern_shader_module name source)
  add_library(quern-${name} ${module_kind} ${shaders}/module/${source})
  target_link_libraries(quern-${name} PRIVATE quern_shaders ${ARGN})
  add_dependencies(quern quern-${name})
  install(TARGETS quern-${name} LIBRARY DESTINATION ${module_destination})
endfunction()

if(NOT QUERN_GPU)
  return()
elseif(APPLE)
  quern_shader_module(metal metal_module.cpp quern_base)
  target_sources(quern-metal PRIVATE ${shaders}/module/objc_runtime.cpp)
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

add_library(vulkan_headers INTERFACE)
target_include_directories(vulkan_headers SYSTEM INTERFACE ${QUERN_VULKAN_INCLUDE_DIR})
target_link_libraries(vulkan_headers INTERFACE ${CMAKE_DL_LIBS})
quern_shader_module(vulkan vulkan_module.cpp vulkan_headers)
