# Apart from tenfold::base, so that users of the client library need no JSON parser.
if(TENFOLD_BUILD_SERVER)
  find_package(nlohmann_json CONFIG REQUIRED)
  tenfold_library(io data_root.cc file.cc npy.cc npy_header.cc raw.cc safetensors.cc tensor_file.cc)
  target_link_libraries(tenfold_io PUBLIC tenfold::base
                                   PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
endif()
