# Builds libquern-cuda.so and libquern-hip.so beside the program, each if its compiler is found. The program loads them
# at run time, so it needs no driver or toolkit itself.
option(QUERN_GPU "Build a GPU module for each toolkit that is found" ON)
set(QUERN_CUDA_ARCHITECTURES "" CACHE STRING "Empty for Turing to Blackwell, as far as the toolkit goes")
set(QUERN_HIP_ARCHITECTURES "" CACHE STRING "Any of gfx908, gfx90a and gfx942; empty for the last two, if the toolkit has them")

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

# Sets `result` to those of the remaining arguments for which the compiler can build the vendor's header, which shows that
# it knows the architecture, C++20 and the runtime's calls. In `flag`, @ stands for the architecture.
function(quern_gpu_architectures result vendor compiler flag)
  set(probe ${PROJECT_BINARY_DIR}/CMakeFiles/probe-${vendor}.cu)
  file(WRITE ${probe} "#include \"backends/gpu/module/runtime_${vendor}.h\"\n__global__ void probe() {}\n")
  file(TIMESTAMP ${compiler} stamp)
  foreach(architecture ${ARGN})
    string(MAKE_C_IDENTIFIER "QUERN_KNOWS_${compiler}_${stamp}_${architecture}" known)
    if(NOT DEFINED ${known})
      string(REPLACE @ ${architecture} option ${flag})
      execute_process(COMMAND ${compiler} -std=c++20 ${option} -I${PROJECT_SOURCE_DIR}/src -c ${probe}
                              -o ${probe}.o RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
      set(${known} ${status} CACHE INTERNAL "")
    endif()
    if(${known} EQUAL 0)
      list(APPEND found ${architecture})
    endif()
  endforeach()
  if(NOT found)
    message(NOTICE "The ${vendor} module is left out: ${compiler} is too old, or cannot work with this host compiler. docs/gpu.md has the versions.")
  endif()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# As on the CPU, the only fused multiply-adds are the written ones, so two kernels with the same source give the same bits.
find_program(QUERN_NVCC nvcc PATHS /usr/local/cuda/bin)
set(cuda_architectures ${QUERN_CUDA_ARCHITECTURES})
if(QUERN_NVCC AND NOT cuda_architectures)
  quern_gpu_architectures(cuda_architectures cuda ${QUERN_NVCC} -arch=sm_@ 75 80 90 100 120)
endif()
if(QUERN_NVCC AND cuda_architectures)
  list(SORT cuda_architectures COMPARE NATURAL)
  list(GET cuda_architectures -1 last)
  list(TRANSFORM cuda_architectures REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0" OUTPUT_VARIABLE codes)
  quern_gpu_module(cuda ${QUERN_NVCC} ${codes} -gencode=arch=compute_${last},code=compute_${last} -fmad=false --threads=0
                   -Xfatbin=-compress-all -Xcompiler=-fPIC,-fvisibility=hidden)
endif()

find_program(QUERN_HIPCC hipcc PATHS /opt/rocm/bin)
set(hip_architectures ${QUERN_HIP_ARCHITECTURES})
if(QUERN_HIPCC AND NOT hip_architectures)
  quern_gpu_architectures(hip_architectures hip ${QUERN_HIPCC} --offload-arch=@ gfx90a gfx942)
endif()
if(QUERN_HIPCC AND hip_architectures)
  list(TRANSFORM hip_architectures PREPEND --offload-arch= OUTPUT_VARIABLE codes)
  list(JOIN hip_architectures , names)
  quern_gpu_module(hip ${QUERN_HIPCC} ${codes} -DQUERN_HIP_BUILT=${names} -ffp-contract=off -fPIC -fvisibility=hidden)
endif()
