find_package(nlohmann_json CONFIG REQUIRED)

# Summarize and Compare: the statistics of every array in a file, and how two files differ.
tenfold_layer(inspect source core)
target_link_libraries(tenfold_inspect PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
