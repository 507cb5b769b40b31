find_package(nlohmann_json CONFIG REQUIRED)

tenfold_layer(io plan)
target_link_libraries(tenfold_io PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_link_libraries(tenfold_io PRIVATE absl::hash)
