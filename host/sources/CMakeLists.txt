find_package(LibArchive)
find_package(GDAL)
find_path(PROJ_INCLUDE_DIR proj.h)
find_library(PROJ_LIBRARY proj)
# Debian's "alt" build of HDF4 is the one that can be linked together with netCDF-C.
find_path(HDF4_INCLUDE_DIR mfhdf.h PATH_SUFFIXES hdf)
find_library(HDF4_SD_LIBRARY NAMES mfhdfalt mfhdf NAMES_PER_DIR)
find_library(HDF4_BASE_LIBRARY NAMES dfalt df NAMES_PER_DIR)
foreach(variable LibArchive_FOUND GDAL_FOUND NETCDF_INCLUDE_DIR NETCDF_LIBRARY PROJ_INCLUDE_DIR PROJ_LIBRARY
              HDF4_INCLUDE_DIR HDF4_SD_LIBRARY HDF4_BASE_LIBRARY)
  if(NOT ${variable})
    message(NOTICE "${variable} is not set, so this build has no 'tropofit pairs' and no 'tropofit calibrate'")
    return()
  endif()
endforeach()

# The file format libraries. The tests link them to write input files.
add_library(tropofit_formats INTERFACE)
target_include_directories(tropofit_formats SYSTEM INTERFACE ${NETCDF_INCLUDE_DIR} ${HDF4_INCLUDE_DIR})
target_link_libraries(tropofit_formats INTERFACE
  GDAL::GDAL LibArchive::LibArchive ${HDF4_SD_LIBRARY} ${HDF4_BASE_LIBRARY} ${NETCDF_LIBRARY})

add_layer(sources USES report LIBRARIES tropofit_formats ${PROJ_LIBRARY})
target_include_directories(tropofit_layer_sources SYSTEM PRIVATE ${PROJ_INCLUDE_DIR})

add_library(tropofit_sources STATIC)
add_library(tropofit::sources ALIAS tropofit_sources)
target_link_libraries(tropofit_sources PUBLIC tropofit PRIVATE tropofit_layer_sources)

add_library(tropofit_sources_internal INTERFACE)
target_link_libraries(tropofit_sources_internal INTERFACE tropofit_sources tropofit_internal tropofit_layer_sources)
