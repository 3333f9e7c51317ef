# The layers, from the lowest to the highest. docs/architecture.md describes them.
add_layer(base LIBRARIES fmt::fmt nlohmann_json::nlohmann_json TBB::tbb tropofit_xxhash ${CMAKE_DL_LIBS})
add_layer(atmosphere USES base LIBRARIES Eigen3::Eigen)
add_layer(table USES atmosphere LIBRARIES tropofit_date tropofit_deflate tropofit_fast_float tropofit_hdf5 ZLIB::ZLIB)
add_layer(backend USES base)
add_layer(cpu USES backend LIBRARIES hwy::hwy hwy::hwy_contrib)
add_layer(learn USES cpu table)
add_layer(preprocess USES learn LIBRARIES tropofit_utf8proc)
add_layer(options USES preprocess LIBRARIES tomlplusplus::tomlplusplus)
add_layer(runtime USES options)
add_layer(model USES runtime)
add_layer(export USES model LIBRARIES ONNX::onnx_proto $<LINK_ONLY:protobuf::libprotobuf>)
add_layer(report USES model)
add_layer(results USES report)
add_layer(sweep USES report)
add_layer(cluster USES runtime)
add_layer(api USES cluster results sweep)
set(layer_targets ${layer_targets} PARENT_SCOPE)

add_library(tropofit STATIC)
add_library(tropofit::tropofit ALIAS tropofit)
target_link_libraries(tropofit PRIVATE ${layer_targets})
target_include_directories(tropofit INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(tropofit INTERFACE cxx_std_23)

# The library with the headers of all layers, for the command line, the Python package and the tests.
add_library(tropofit_internal INTERFACE)
target_link_libraries(tropofit_internal INTERFACE tropofit ${layer_targets})

if(NETCDF_INCLUDE_DIR AND NETCDF_LIBRARY)
  file(REAL_PATH ${NETCDF_LIBRARY} netcdf_runtime_library)
  target_include_directories(tropofit_layer_table SYSTEM PRIVATE ${NETCDF_INCLUDE_DIR})
  target_compile_definitions(tropofit_layer_table PRIVATE TROPOFIT_NETCDF_LIBRARY="${netcdf_runtime_library}")
else()
  message(NOTICE "netCDF-C was not found, so this build does not read classic netCDF tables")
endif()

# Highway includes a kernel's file once for each instruction set, which a unity build does not support. The kernels
# need vectors of at least four floats, whose length is a compile-time constant.
get_target_property(cpu_sources tropofit_layer_cpu SOURCES)
foreach(source IN LISTS cpu_sources)
  file(STRINGS ${source} highway_includes REGEX "hwy/foreach_target")
  if(highway_includes)
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endforeach()
target_compile_definitions(tropofit_layer_cpu PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SCALAR|HWY_EMU128|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
target_compile_definitions(tropofit_layer_atmosphere PUBLIC EIGEN_DONT_PARALLELIZE)

include(${PROJECT_SOURCE_DIR}/cmake/chart_packages.cmake)
add_chart_packages(report/assets.cpp)

if(TROPOFIT_SOURCES)
  add_subdirectory(sources)
endif()
