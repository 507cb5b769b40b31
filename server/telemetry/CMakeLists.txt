find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

tenfold_layer(telemetry access admission catalog)
target_link_libraries(tenfold_telemetry PRIVATE nlohmann_json::nlohmann_json prometheus-cpp::pull spdlog::spdlog)
