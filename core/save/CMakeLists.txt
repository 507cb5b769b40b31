find_package(nlohmann_json CONFIG REQUIRED)

tenfold_layer(save source)
target_link_libraries(tenfold_save PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
