# FindHDF5 would pass on the flags that HDF5 was built with. Debian's names say "serial".
find_library(TENFOLD_HDF5 NAMES hdf5 hdf5_serial REQUIRED)
find_path(TENFOLD_HDF5_INCLUDE hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

tenfold_layer(format codec expr store)
target_link_libraries(tenfold_format PRIVATE ${TENFOLD_HDF5}
                                             $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(tenfold_format SYSTEM PRIVATE ${TENFOLD_HDF5_INCLUDE})
# The calls that HDF5 1.10 and 1.14 have in common.
target_compile_definitions(tenfold_format PRIVATE H5_USE_110_API)
