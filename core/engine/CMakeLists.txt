find_package(ZLIB REQUIRED)
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED) # Debian ships no config file.
endif()

# Users link it as tenfold::core.
tenfold_layer(core planner window)
target_link_libraries(tenfold_core PRIVATE absl::flat_hash_set ZLIB::ZLIB protobuf::libprotobuf)
