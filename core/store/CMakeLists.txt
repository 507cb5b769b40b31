find_package(CURL REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(pugixml CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

tenfold_layer(store io cache)
target_link_libraries(tenfold_store PUBLIC absl::time PRIVATE CURL::libcurl pugixml::pugixml ZLIB::ZLIB
                      $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
