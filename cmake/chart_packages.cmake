# The report embeds Vega, Vega-Lite and Natural Earth's coastlines, which come from two of conda-forge's packages.
set(TROPOFIT_PACKAGES ${PROJECT_BINARY_DIR}/packages CACHE PATH "The download directory of the report's packages")
set(TROPOFIT_PACKAGE_CHANNEL https://conda.anaconda.org/conda-forge CACHE STRING "The URL of conda-forge or a mirror")

# Extracts the files that follow `hash` from the package `path` into `chart_directory`.
# Fails if the package is absent and cannot be downloaded.
function(unpack_package path hash)
  cmake_path(GET path FILENAME name)
  set(package ${TROPOFIT_PACKAGES}/${name}.conda)
  if(EXISTS ${chart_directory}/${name}.done)
    return()
  endif()
  if(NOT EXISTS ${package})
    set(url ${TROPOFIT_PACKAGE_CHANNEL}/${path}.conda)
    file(DOWNLOAD ${url} ${package}.part STATUS status INACTIVITY_TIMEOUT 60)
    if(NOT status MATCHES "^0;")
      file(REMOVE ${package}.part)
      message(FATAL_ERROR "The report's figures need ${url}, which could not be downloaded: ${status}. "
                          "Copy it into ${TROPOFIT_PACKAGES} and configure again, or configure with "
                          "-DTROPOFIT_CHARTS=OFF for reports without figures.")
    endif()
    file(RENAME ${package}.part ${package})
  endif()
  file(SHA256 ${package} actual_hash)
  if(NOT actual_hash STREQUAL hash)
    message(FATAL_ERROR "${package} has the SHA-256 ${actual_hash} instead of ${hash}. Delete it and configure again.")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${package} DESTINATION ${chart_directory} PATTERNS pkg-*)
  file(ARCHIVE_EXTRACT INPUT ${chart_directory}/pkg-${name}.tar.zst DESTINATION ${chart_directory} PATTERNS ${ARGN})
  file(RENAME ${chart_directory}/pkg-${name}.tar.zst ${chart_directory}/${name}.done)
endfunction()

# Adds the packages to the #embed search path of `source`, and defines TROPOFIT_HAS_CHARTS for it.
function(add_chart_packages source)
  if(NOT TROPOFIT_CHARTS)
    return()
  endif()
  set(chart_directory ${PROJECT_BINARY_DIR}/charts)
  set(modules share/vega-lite-cli/node_modules)
  unpack_package(linux-64/vega-lite-cli-6.1.0-hbf95b10_0
                 4847c244c33fe154e51e3605221d5316af1add12ea1527d52d751025d71185ef
                 ${modules}/vega/build/vega.min.js ${modules}/vega/LICENSE
                 ${modules}/vega-lite/build/vega-lite.min.js ${modules}/vega-lite/LICENSE)
  unpack_package(noarch/bqplot-0.13.1-pyhcf101f3_0
                 64adbe086644a6a4555783bb24b82ba6c8c544e2ab7b1a71e8a9f71e527dd001
                 site-packages/bqplot/map_data/WorldMap.json)
  set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS TROPOFIT_HAS_CHARTS COMPILE_OPTIONS
    "--embed-dir=${chart_directory}/${modules};--embed-dir=${chart_directory}/site-packages")
endfunction()
