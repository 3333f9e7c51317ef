execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

nanobind_add_module(tropofit_python NB_SUPPRESS_WARNINGS core.cpp frames.cpp interrupts.cpp)
target_link_libraries(tropofit_python PRIVATE tropofit_internal)
target_link_options(tropofit_python PRIVATE LINKER:--exclude-libs,ALL)

# With build/python on PYTHONPATH, the package works from the build directory.
set(package ${PROJECT_BINARY_DIR}/python/tropofit)
set_target_properties(tropofit_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tropofit tropofit/*.py*)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tropofit/${module} ${package}/${module} SYMBOLIC)
endforeach()
