cmake_minimum_required(VERSION 4.4)
project(tropofit VERSION 0.3.0 LANGUAGES C CXX
        DESCRIPTION "Trains, compares and applies models of atmospheric water vapour")

option(TROPOFIT_FUZZ "Build the libFuzzer targets, which needs Clang" OFF)
if(NOT TROPOFIT_FUZZ AND (NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16))
  message(FATAL_ERROR "tropofit needs GCC 16 or later, not ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Select it with the environment variable CXX, and configure with --fresh.")
endif()

option(TROPOFIT_CUDA "Build the CUDA plug-in if nvcc is found" ON)
option(TROPOFIT_MPI "Build the MPI plug-in if MPI is found" ON)
option(TROPOFIT_SOURCES "Build the readers of observations if their libraries are found" ON)
option(TROPOFIT_CHARTS "Embed the chart packages; if off, reports have no figures" ON)
option(TROPOFIT_PYTHON "Build the Python package, which needs nanobind" OFF)
option(TROPOFIT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# A unity build compiles each target as one translation unit. Most of a file's compile time is spent on templates that
# the other files use too, so that takes a third as long. Names in anonymous namespaces must be unique within a target.
option(CMAKE_UNITY_BUILD "Compile each target as one translation unit" ${PROJECT_IS_TOP_LEVEL})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# The executables search for the plug-ins in their own directory.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

set(CMAKE_FIND_PACKAGE_TARGETS_GLOBAL ${PROJECT_IS_TOP_LEVEL})  # Subdirectories use the targets of their siblings.
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

# Settings for all of the project's own code. Without contraction, the CPU rounds a split's gain as the GPU does.
add_library(tropofit_settings INTERFACE)
target_include_directories(tropofit_settings INTERFACE include)
target_compile_definitions(tropofit_settings INTERFACE TROPOFIT_VERSION="${PROJECT_VERSION}")
target_compile_options(tropofit_settings INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno
                            -fno-semantic-interposition -fno-trapping-math -fopenmp-simd>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(tropofit_settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-mssse3>)
endif()

add_subdirectory(host)
add_subdirectory(tools/cli)

if(TROPOFIT_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    # Machine code for Ampere to Blackwell as far as nvcc has it, and PTX that the driver compiles for later cards.
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE gpu_codes)
    set(architectures 80-real 90)
    foreach(architecture 100 120)
      if(gpu_codes MATCHES "sm_${architecture}\n")
        list(APPEND architectures ${architecture}-real)
      endif()
    endforeach()
    if(NOT DEFINED ENV{CUDAARCHS})
      set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "")
    endif()
    enable_language(CUDA)
    find_package(CUDAToolkit 12 REQUIRED)
    add_subdirectory(cuda)
  else()
    message(NOTICE "No working nvcc was found, so this build supports only the CPU. "
                   "If nvcc rejects this GCC, select an older one in the environment variable CUDAHOSTCXX.")
  endif()
endif()

if(TROPOFIT_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
  if(MPI_FOUND)
    add_subdirectory(mpi)
  endif()
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  target_link_options(tropofit INTERFACE LINKER:-rpath,${CMAKE_LIBRARY_OUTPUT_DIRECTORY})  # To find the plug-ins.
endif()

if(TROPOFIT_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  add_subdirectory(tools/python)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()

if(TROPOFIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TARGET tropofit_sources AND (TROPOFIT_TESTS OR TROPOFIT_FUZZ))
  add_subdirectory(tests/fuzz)
endif()
