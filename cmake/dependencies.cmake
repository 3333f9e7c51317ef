# Finds the libraries that every build needs. host/sources/CMakeLists.txt finds the readers' optional libraries.

# Defines the interface target tropofit_NAME for a library without a CMake package. `header` is one of its headers.
# Further arguments are file names of the library, in order of preference; a header-only library has none.
function(find_unpackaged_library name header)
  string(TOUPPER ${name} prefix)
  add_library(tropofit_${name} INTERFACE)
  find_path(${prefix}_INCLUDE_DIR ${header} REQUIRED)
  target_include_directories(tropofit_${name} SYSTEM INTERFACE ${${prefix}_INCLUDE_DIR})
  if(ARGN)
    find_library(${prefix}_LIBRARY NAMES ${ARGN} REQUIRED)
    target_link_libraries(tropofit_${name} INTERFACE ${${prefix}_LIBRARY})
  endif()
endfunction()

find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(TBB REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)
find_unpackaged_library(date date/julian.h)
find_unpackaged_library(deflate libdeflate.h deflate)
find_unpackaged_library(fast_float fast_float/fast_float.h)
find_unpackaged_library(utf8proc utf8proc.h libutf8proc.a utf8proc)  # Static linking reduces start-up time.
find_unpackaged_library(xxhash xxhash.h)

# ONNX's package file needs Protobuf's targets, which Debian provides only through CMake's find module.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(ONNX REQUIRED)
if(NOT TARGET ONNX::onnx_proto)
  add_library(ONNX::onnx_proto ALIAS onnx_proto)
endif()

# Optional. The table layer loads netCDF-C at run time, and the readers link it.
find_path(NETCDF_INCLUDE_DIR netcdf_mem.h)
find_library(NETCDF_LIBRARY netcdf)

# The shared HDF5 library loads curl and three dozen other libraries for its S3 driver, which takes longer than a small
# command. An executable avoids that by setting the target property TROPOFIT_STATIC_HDF5. It is not the default, because
# libhdf5.a cannot be linked into a shared object, nor into a process with the shared HDF5 that netCDF and GDAL load.
set(HDF5_PREFER_PARALLEL OFF)
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
set(shared_hdf5 ${HDF5_C_LIBRARIES})
set(static_hdf5 ${shared_hdf5})
string(REGEX REPLACE "[.]so$" ".a" hdf5_archive "${HDF5_C_LIBRARY_hdf5}")
if(EXISTS "${hdf5_archive}")
  list(REMOVE_ITEM static_hdf5 ${HDF5_C_LIBRARY_hdf5})
  list(PREPEND static_hdf5 ${hdf5_archive} -Wl,--as-needed)
  include(CheckCSourceCompiles)
  include(CMakePushCheckState)
  cmake_push_check_state(RESET)
  set(CMAKE_REQUIRED_INCLUDES ${HDF5_C_INCLUDE_DIRS})
  set(CMAKE_REQUIRED_LIBRARIES ${static_hdf5})
  check_c_source_compiles("#include <hdf5.h>\nint main(void) { return H5open(); }" STATIC_HDF5_LINKS)
  cmake_pop_check_state()
  if(NOT STATIC_HDF5_LINKS)
    set(static_hdf5 ${shared_hdf5})
  endif()
endif()
add_library(tropofit_hdf5 INTERFACE)
target_include_directories(tropofit_hdf5 SYSTEM INTERFACE ${HDF5_C_INCLUDE_DIRS})
target_compile_options(tropofit_hdf5 INTERFACE ${HDF5_C_DEFINITIONS})
set(is_static $<BOOL:$<TARGET_PROPERTY:TROPOFIT_STATIC_HDF5>>)
target_link_libraries(tropofit_hdf5 INTERFACE "$<${is_static}:${static_hdf5}>" "$<$<NOT:${is_static}>:${shared_hdf5}>")
