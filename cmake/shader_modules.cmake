# The library quern_shaders holds the generated shaders. With it, libquern-vulkan.so is built beside the program if Vulkan's
# headers are found. The Metal module is built only by the tests, over a stand-in runtime.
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

add_library(vulkan_headers INTERFACE)
target_include_directories(vulkan_headers SYSTEM INTERFACE ${QUERN_VULKAN_INCLUDE_DIR})
target_link_libraries(vulkan_headers INTERFACE ${CMAKE_DL_LIBS})
add_library(quern-vulkan MODULE ${shaders}/module/vulkan_module.cpp)
target_link_libraries(quern-vulkan PRIVATE quern_shaders vulkan_headers)
add_dependencies(quern quern-vulkan)
install(TARGETS quern-vulkan LIBRARY DESTINATION lib/quern)
