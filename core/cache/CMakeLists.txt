find_package(Threads REQUIRED)

tenfold_layer(cache tensor)
target_link_libraries(tenfold_cache PRIVATE Threads::Threads)
