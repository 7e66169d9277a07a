cmake_minimum_required(VERSION 3.24)
project(tsallis_sparse LANGUAGES NONE)

option(TSALLIS_CUDA "Build the CUDA kernels too" OFF)
option(TSALLIS_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER OR WIN32)
  message(WARNING "No GCC or Clang: tsallis-sparse is installed without its native back end.")
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include_directories(SYSTEM "${jaxlib}/include")

if(TSALLIS_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-O1;-fsanitize=address,undefined;-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=address,undefined)
endif()

function(add_kernel_library name source)
  add_library(${name} MODULE ${source})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX ".so")
  install(TARGETS ${name} DESTINATION tsallis_sparse/engine/backends/native)
endfunction()

function(add_instruction_set name)
  add_library(${name} OBJECT kernels.cc)
  target_compile_definitions(${name} PRIVATE TSALLIS_ISA=${name})
  target_compile_options(${name} PRIVATE -ffp-contract=fast ${ARGN})
  target_link_libraries(_cpu_kernels PRIVATE ${name})
endfunction()

add_kernel_library(_cpu_kernels cpu.cc)
add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|amd64")
  target_compile_definitions(_cpu_kernels PRIVATE TSALLIS_X86)
  add_instruction_set(avx2 -mavx2 -mfma -mbmi)
  add_instruction_set(avx512 -mavx512f -mavx512vl -mavx512dq -mfma -mbmi)
endif()

if(TSALLIS_CUDA)
  # pip's CUDA wheels put nvcc beside the packages. CUDACXX or one on the PATH comes first.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path, sep=';', end='')"
    OUTPUT_VARIABLE packages COMMAND_ERROR_IS_FATAL ANY)
  if(NOT DEFINED ENV{CUDACXX})
    find_program(CMAKE_CUDA_COMPILER nvcc PATHS ${packages} PATH_SUFFIXES nvidia/cu13/bin REQUIRED)
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Machine code for every family of cards, because a driver refuses PTX from a newer toolkit.
    set(CMAKE_CUDA_ARCHITECTURES all-major)
  endif()
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
  add_kernel_library(_gpu_kernels gpu.cu)
  target_compile_options(_gpu_kernels PRIVATE --threads=0)
endif()
