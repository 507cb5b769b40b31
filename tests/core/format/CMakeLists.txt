tenfold_test(codec_test SOURCES codec_test.cc LIBRARIES tenfold::codec PkgConfig::codecs BZip2::BZip2)
tenfold_test(format_test SOURCES hdf5_test.cc netcdf3_test.cc zarr_test.cc
             LIBRARIES tenfold::format tenfold::core ${TENFOLD_HDF5})
target_include_directories(format_test SYSTEM PRIVATE ${TENFOLD_HDF5_INCLUDE})
