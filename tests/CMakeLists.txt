find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE .)
target_compile_definitions(test_settings INTERFACE TROPOFIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(test_settings INTERFACE -Wno-dangling-else)
target_link_libraries(test_settings INTERFACE GTest::gmock_main rapidcheck)

set(property_case_count 100)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  set(property_case_count 25)
endif()

# Builds the *_test.cpp files of the directories that follow `name` into one test executable.
function(add_test_program name)
  list(TRANSFORM ARGN APPEND /*_test.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  add_executable(${name} ${sources})
  target_compile_options(${name} PRIVATE -O0)  # It compiles several times faster.
  target_link_libraries(${name} PRIVATE tropofit_internal test_settings)
  set_property(TARGET ${name} PROPERTY TROPOFIT_STATIC_HDF5 ON)
  add_test(NAME ${name} COMMAND ${name})
  set_property(TEST ${name} PROPERTY ENVIRONMENT "RC_PARAMS=seed=1 max_success=${property_case_count}")
endfunction()

add_test_program(table_tests table)
add_test_program(learn_tests learn)
target_compile_options(learn_tests PRIVATE $<IF:$<CONFIG:Release>,-O2,-Og>)  # The float64 references are slow.
add_test_program(sweep_tests preprocess options runtime model export results sweep cluster)
add_test_program(cli_tests cli)
add_dependencies(cli_tests tropofit_cli)
target_compile_definitions(cli_tests PRIVATE TROPOFIT_PROGRAM="$<TARGET_FILE:tropofit_cli>")

# The tests of sweep_tests that `tools/dev thread-sanitize` runs, with only the layers that they need.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_executable(concurrency_tests cluster/concurrency_test.cpp runtime/scheduler_test.cpp)
  set(layers base atmosphere table backend cpu learn preprocess options runtime cluster)
  list(TRANSFORM layers PREPEND tropofit_layer_)
  target_link_libraries(concurrency_tests PRIVATE ${layers} test_settings)
  add_test(NAME concurrency_tests COMMAND concurrency_tests --gtest_repeat=3)
endif()

# nvcc compiles the backend layer's headers as C++20. This detects C++23 in them in a build without nvcc.
file(GLOB includes CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/host ${PROJECT_SOURCE_DIR}/host/backend/*.hpp)
list(TRANSFORM includes REPLACE ".+" "#include \"\\0\"\n")
list(JOIN includes "" includes)
file(CONFIGURE OUTPUT backend_headers.cpp CONTENT "${includes}")
add_library(backend_headers_as_cxx20 OBJECT ${CMAKE_CURRENT_BINARY_DIR}/backend_headers.cpp)
target_link_libraries(backend_headers_as_cxx20 PRIVATE tropofit_layer_backend)
set_target_properties(backend_headers_as_cxx20 PROPERTIES CXX_STANDARD 20 EXPORT_COMPILE_COMMANDS OFF)

if(TARGET tropofit_sources)
  add_library(granule_writer STATIC support/granules.cpp)
  target_include_directories(granule_writer PUBLIC .)
  target_compile_definitions(granule_writer PUBLIC TROPOFIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(granule_writer PUBLIC tropofit_sources_internal GTest::gmock)
  target_compile_options(granule_writer PRIVATE -O1)
  add_executable(write_granules ${PROJECT_SOURCE_DIR}/benchmarks/write_granules.cpp)
  target_link_libraries(write_granules PRIVATE granule_writer)

  add_test_program(sources_tests atmosphere sources)
  target_link_libraries(sources_tests PRIVATE granule_writer)
  set_property(TARGET cli_tests sources_tests PROPERTY TROPOFIT_STATIC_HDF5 OFF)
  target_link_libraries(cli_tests PRIVATE granule_writer)
  target_compile_definitions(cli_tests PRIVATE TROPOFIT_HAS_SOURCES)
endif()

if(TROPOFIT_PYTHON)
  file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/python python/test_*.py)
  list(TRANSFORM names REPLACE "^test_(.*)[.]py$" "\\1")
  foreach(name IN LISTS names)
    add_test(NAME python_${name}
             COMMAND Python::Interpreter -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/python/test_${name}.py)
    set_property(TEST python_${name} PROPERTY ENVIRONMENT
      PYTHONPATH=${PROJECT_BINARY_DIR}/python TROPOFIT_BUILD=${PROJECT_BINARY_DIR})
  endforeach()
else()
  add_test(NAME python COMMAND ${CMAKE_COMMAND} -E echo "needs TROPOFIT_PYTHON")
  set_property(TEST python PROPERTY SKIP_REGULAR_EXPRESSION "needs TROPOFIT_PYTHON")
endif()

# The simulator runs the real kernels on the CPU, in three different thread orders.
set(TROPOFIT_GPU_SIM ${PROJECT_SOURCE_DIR}/../shared/gpu-sim/run CACHE FILEPATH "The GPU simulator's launcher")
foreach(order forward reverse shuffle)
  if(TARGET tropofit_cuda AND EXISTS ${TROPOFIT_GPU_SIM})
    add_test(NAME cuda_simulated_${order} COMMAND ${TROPOFIT_GPU_SIM} $<TARGET_FILE:learn_tests> --gtest_filter=*/cuda)
    set_property(TEST cuda_simulated_${order} PROPERTY ENVIRONMENT GPU_SIM_ORDER=${order})
  else()
    add_test(NAME cuda_simulated_${order} COMMAND ${CMAKE_COMMAND} -E echo "needs nvcc and the GPU simulator")
    set_property(TEST cuda_simulated_${order} PROPERTY SKIP_REGULAR_EXPRESSION "needs nvcc")
  endif()
endforeach()
