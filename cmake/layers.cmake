# add_layer(NAME [USES layer...] [LIBRARIES library...])
#
# Builds host/NAME as the object library tropofit_layer_NAME, and appends that to `layer_targets`.
#
# A layer's include root contains one symbolic link, NAME -> host/NAME. Other roots are reachable only through USES,
# directly or transitively, so an include that violates the layer order fails to compile. USES must name existing layers,
# which excludes cycles.
function(add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LIBRARIES")
  list(TRANSFORM layer_USES PREPEND tropofit_layer_)
  foreach(dependency IN LISTS layer_USES)
    if(NOT TARGET ${dependency})
      message(FATAL_ERROR "The layer '${name}' uses ${dependency}, which is not defined before it")
    endif()
  endforeach()

  set(source_directory ${PROJECT_SOURCE_DIR}/host/${name})
  set(include_root ${PROJECT_BINARY_DIR}/host/layers/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${source_directory} ${include_root}/${name} SYMBOLIC)

  set(target tropofit_layer_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source_directory}/*.cpp)
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PUBLIC ${include_root})
  target_link_libraries(${target} PUBLIC tropofit_settings ${layer_USES} ${layer_LIBRARIES})
  set(layer_targets ${layer_targets} ${target} PARENT_SCOPE)
endfunction()
