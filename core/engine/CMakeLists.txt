find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# Users link it as tenfold::core.
tenfold_layer(core ops)
target_link_libraries(tenfold_core PRIVATE Threads::Threads ZLIB::ZLIB)
