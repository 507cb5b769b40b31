find_package(nlohmann_json CONFIG REQUIRED)
find_package(pugixml CONFIG REQUIRED)
find_package(TIFF 4.5 REQUIRED)

tenfold_layer(image format)
target_link_libraries(tenfold_image PRIVATE TIFF::TIFF pugixml::pugixml
                                            $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
