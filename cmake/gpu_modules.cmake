# Builds libquern-cuda.so and libquern-hip.so beside the program, each if its compiler is found. The program loads them
# at run time, so it needs no driver or toolkit itself.
option(QUERN_GPU "Build a GPU module for each toolkit that is found" ON)
set(QUERN_CUDA_ARCHITECTURES "80;90" CACHE STRING "With machine code; later GPUs compile the last one's PTX")
set(QUERN_HIP_ARCHITECTURES "gfx90a" CACHE STRING "Any of gfx908, gfx90a and gfx942")

set(gpu_source ${PROJECT_SOURCE_DIR}/src/backends/gpu/module/module.cu)
file(GLOB_RECURSE gpu_headers CONFIGURE_DEPENDS src/backends/gpu/kernels/*.h src/backends/gpu/module/*.h)
foreach(name arguments device layouts)
  list(APPEND gpu_headers ${PROJECT_SOURCE_DIR}/src/backends/gpu/${name}.h)
endforeach()

# The remaining arguments are the compiler's own flags.
function(quern_gpu_module vendor compiler)
  set(module ${PROJECT_BINARY_DIR}/libquern-${vendor}.so)
  add_custom_command(
    OUTPUT ${module}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${compiler} -std=c++20 -O3 ${ARGN} -I${PROJECT_SOURCE_DIR}/src -c ${gpu_source}
            -o module-${vendor}.o
    COMMAND ${compiler} ${ARGN} -shared module-${vendor}.o -o ${module}
    DEPENDS ${gpu_source} ${gpu_headers}
    COMMENT "Building the ${vendor} module; -DQUERN_GPU=OFF leaves it out"
    VERBATIM)
  add_custom_target(${vendor}_module DEPENDS ${module})
  add_dependencies(quern ${vendor}_module)
  install(FILES ${module} DESTINATION lib/quern)
endfunction()

if(NOT QUERN_GPU OR CMAKE_CROSSCOMPILING)
  return()
endif()

# As on the CPU, the only fused multiply-adds are the written ones, so two kernels with the same source give the same bits.
find_program(QUERN_NVCC nvcc PATHS /usr/local/cuda/bin)
if(QUERN_NVCC)
  list(GET QUERN_CUDA_ARCHITECTURES -1 last)
  list(TRANSFORM QUERN_CUDA_ARCHITECTURES REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0" OUTPUT_VARIABLE codes)
  quern_gpu_module(cuda ${QUERN_NVCC} ${codes} -gencode=arch=compute_${last},code=compute_${last} -fmad=false
                   -Xcompiler=-fPIC,-fvisibility=hidden)
endif()

find_program(QUERN_HIPCC hipcc PATHS /opt/rocm/bin)
if(QUERN_HIPCC)
  list(TRANSFORM QUERN_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE codes)
  quern_gpu_module(hip ${QUERN_HIPCC} ${codes} -ffp-contract=off -fPIC -fvisibility=hidden)
endif()
