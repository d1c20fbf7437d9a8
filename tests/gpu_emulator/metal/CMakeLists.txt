# The Metal module over a stand-in runtime, with the generated shaders rewritten as C++.
set(shaders ${PROJECT_SOURCE_DIR}/src/backends/gpu/shaders)
set(letters x y z w)
set(code "")
set(table "")
foreach(path ${metal_files})
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} text)
  string(REGEX REPLACE "#(include|pragma)[^\n]*" "" text "${text}")
  string(REGEX REPLACE "constant int (fc_[A-Za-z_0-9]+) \\[\\[function_constant\\(([0-9]+)\\)\\]\\]"
         "const int& \\1 = function_constants[\\2]" text "${text}")
  string(REGEX REPLACE "constant int ([A-Za-z_0-9]+) = is_function_constant_defined\\(([A-Za-z_0-9]+)\\)[^;]*"
         "const int& \\1 = \\2" text "${text}")
  string(REGEX REPLACE "\n +threadgroup ([^\n]+) ([A-Za-z_0-9]+);" "\nauto& \\2 = shared_variable<\\1>();" text "${text}")
  string(REGEX REPLACE "\\[\\[[a-z_()0-9]+\\]\\]" "" text "${text}")
  string(REGEX REPLACE " (device|thread|threadgroup|constant)([ *])" "\\2" text "${text}")
  string(REGEX MATCHALL "\\.[xyzw][xyzw]+[^A-Za-z_0-9]" swizzles "${text}")
  string(REGEX MATCHALL "[xyzw]+" swizzles "${swizzles}")
  list(REMOVE_DUPLICATES swizzles)
  foreach(swizzle ${swizzles})
    string(REGEX MATCHALL . indices ${swizzle})
    foreach(index RANGE 3)
      list(GET letters ${index} letter)
      list(TRANSFORM indices REPLACE ${letter} ${index})
    endforeach()
    list(JOIN indices , indices)
    string(REGEX REPLACE "\\.${swizzle}([^A-Za-z_0-9])" ".swizzle<${indices}>()\\1" text "${text}")
  endforeach()
  string(APPEND code "namespace ${name}_shader {\n${text}\n}\n")
  string(APPEND table "{\"${name}\", [](quern::gpu::ShaderConstants given) { call(${name}_shader::main_0, given); }},\n")
endforeach()
file(CONFIGURE OUTPUT translated.cpp @ONLY CONTENT [[
#include "gpu_emulator/metal/shaders.h"
using namespace quern::emulator;
namespace metal {
@code@
constexpr MetalShader kShaders[] = {@table@};
}
std::span<const MetalShader> quern::emulator::metal_shaders() { return metal::kShaders; }
]])

add_library(quern-metal MODULE ${shaders}/module/metal_module.cpp runtime.cpp shaders.cpp
                               ${CMAKE_CURRENT_BINARY_DIR}/translated.cpp ../block.cpp ../graph.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/translated.cpp PROPERTIES COMPILE_OPTIONS "-w;-O1;-fno-strict-aliasing")
set_target_properties(quern-metal PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${emulated})
target_include_directories(quern-metal PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(quern-metal PRIVATE quern_shaders Boost::context)

# Only a Mac links this. It is compiled here for the warnings and the linter.
add_library(objc_runtime OBJECT ${shaders}/module/objc_runtime.cpp)
target_link_libraries(objc_runtime PRIVATE quern_base)
