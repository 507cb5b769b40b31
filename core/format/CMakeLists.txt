# FindHDF5 would pass on the flags that HDF5 was built with. Debian's names say "serial".
find_library(TENFOLD_HDF5 NAMES hdf5 hdf5_serial REQUIRED)
find_path(TENFOLD_HDF5_INCLUDE hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

tenfold_layer(format codec graph store)
target_link_libraries(tenfold_format PRIVATE ${CMAKE_DL_LIBS}
                                             $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_compile_definitions(tenfold_format PRIVATE TENFOLD_VERSION="${PROJECT_VERSION}")

# The program that runs the HDF5 library (see hdf5.h). To start quickly, it loads little else.
file(GLOB reader_sources CONFIGURE_DEPENDS hdf5_reader/*.cc)
add_executable(tenfold-hdf5 ${reader_sources} hdf5_channel.cc json.cc names.cc)
target_link_libraries(tenfold-hdf5 PRIVATE tenfold::io nlohmann_json::nlohmann_json ${TENFOLD_HDF5})
target_link_options(tenfold-hdf5 PRIVATE -Wl,--as-needed)
target_include_directories(tenfold-hdf5 SYSTEM PRIVATE ${TENFOLD_HDF5_INCLUDE})
# H5_USE_110_API keeps to the calls that HDF5 1.10 and 1.14 have in common.
target_compile_definitions(tenfold-hdf5 PRIVATE H5_USE_110_API TENFOLD_VERSION="${PROJECT_VERSION}")

include(${PROJECT_SOURCE_DIR}/cmake/hdf5-location.cmake)
tenfold_locate_hdf5_reader(tenfold_format ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tenfold-hdf5)
add_dependencies(tenfold_hdf5_location tenfold-hdf5)
