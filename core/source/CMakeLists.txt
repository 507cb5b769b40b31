find_package(ZLIB REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

tenfold_layer(source core format image reuse store)
target_link_libraries(tenfold_source PRIVATE ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
