find_package(nlohmann_json CONFIG REQUIRED)

# What each method does with its messages. It knows no transport.
tenfold_layer(methods tensor_store core reuse source save axes inspect proto)
target_link_libraries(tenfold_methods PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
