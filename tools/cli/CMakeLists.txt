find_package(CLI11 REQUIRED)

add_library(tropofit_commands OBJECT commands.cpp console.cpp main.cpp signals.cpp)
target_link_libraries(tropofit_commands PUBLIC tropofit_internal CLI11::CLI11)

add_executable(tropofit_cli exec_observations.cpp)
target_link_libraries(tropofit_cli PRIVATE tropofit_commands)
set_target_properties(tropofit_cli PROPERTIES OUTPUT_NAME tropofit TROPOFIT_STATIC_HDF5 ON)

if(TARGET tropofit_sources)
  add_executable(tropofit-observations observations.cpp)
  target_link_libraries(tropofit-observations PRIVATE tropofit_commands tropofit_sources_internal)
  add_dependencies(tropofit_cli tropofit-observations)
endif()
