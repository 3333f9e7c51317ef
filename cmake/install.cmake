# Install rules for the wheel, `cmake --install` and the Debian package.
include(GNUInstallDirs)

set(programs tropofit_cli)
if(TARGET tropofit-observations)
  list(APPEND programs tropofit-observations)
endif()

# Installed targets are linked with their final run path. Otherwise CMake reserves space for it by padding the run path
# in the build tree with empty entries, which the dynamic loader resolves to the current directory.
function(set_run_path run_path)
  set_target_properties(${ARGN} PROPERTIES
    INSTALL_RPATH "${run_path}" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# `directory` is the path of the plug-ins relative to the installed targets.
function(set_plugin_directory directory)
  set_run_path("$ORIGIN;$ORIGIN/${directory}" ${ARGN})
endfunction()

function(install_plugins directory)
  if(TARGET tropofit_cuda)
    set_run_path("${CUDAToolkit_LIBRARY_DIR}" tropofit_cuda)
    install(TARGETS tropofit_cuda LIBRARY DESTINATION ${directory})
  endif()
  if(TARGET tropofit_mpi)
    set_run_path("" tropofit_mpi)
    install(TARGETS tropofit_mpi LIBRARY DESTINATION ${directory})
  endif()
endfunction()

if(SKBUILD)
  # The executables are installed as scripts, so that they start without Python. Their path relative to the package
  # depends on the installer, so the executables and the package each have a copy of the plug-ins.
  set_plugin_directory(../lib/tropofit ${programs})
  install(TARGETS ${programs} RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install_plugins(${SKBUILD_DATA_DIR}/lib/tropofit)
  set_plugin_directory(. tropofit_python)
  install(TARGETS tropofit_python LIBRARY DESTINATION tropofit)
  install_plugins(tropofit)
  return()
endif()

file(RELATIVE_PATH relative_library_directory ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_plugin_directory(${relative_library_directory}/tropofit ${programs})
install(TARGETS ${programs})
install_plugins(${CMAKE_INSTALL_LIBDIR}/tropofit)

# Installed libraries are shared, so that a project can link them without the development files of their dependencies.
function(install_shared_library name file)
  add_library(${name}_shared SHARED)
  target_link_libraries(${name}_shared PRIVATE ${ARGN})
  target_compile_features(${name}_shared INTERFACE cxx_std_23)
  target_include_directories(${name}_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(${name}_shared PROPERTIES
    OUTPUT_NAME ${file} EXPORT_NAME ${name} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  set_plugin_directory(tropofit ${name}_shared)
  install(TARGETS ${name}_shared EXPORT tropofit)
endfunction()

install_shared_library(tropofit tropofit ${layer_targets})
if(TARGET tropofit_sources)
  install_shared_library(sources tropofit_sources tropofit_layer_sources)
  target_link_libraries(sources_shared PUBLIC tropofit_shared)
endif()
install(DIRECTORY include/tropofit TYPE INCLUDE)
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(tropofit-config-version.cmake COMPATIBILITY SameMajorVersion)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/tropofit)
install(EXPORT tropofit NAMESPACE tropofit:: FILE tropofit-config.cmake DESTINATION ${package_directory})
install(FILES ${PROJECT_BINARY_DIR}/tropofit-config-version.cmake DESTINATION ${package_directory})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tropofit developers")
set(CPACK_PACKAGE_DESCRIPTION "Tenfold cross-validation of GRNN, neural networks and random forests, on a GPU or the CPU.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
