find_package(TBB CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

# Users link it as tenfold::core.
tenfold_layer(core ops)
target_link_libraries(tenfold_core PRIVATE TBB::tbb ZLIB::ZLIB)
