find_package(nlohmann_json CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

tenfold_test(engine_test
  SOURCES accuracy_test.cc context_test.cc contract_test.cc family_test.cc golden_test.cc
          graph_test.cc harness.cc labels_test.cc length_test.cc partial_format_test.cc partial_test.cc
          planner_test.cc property_test.cc
          rounding_test.cc scan_test.cc statistics_test.cc steps_test.cc stream_test.cc
          transcendental_test.cc
          contraction_test.cc
  LIBRARIES tenfold::core tenfold_reference nlohmann_json::nlohmann_json ZLIB::ZLIB
  SHARDS 5)
target_compile_definitions(engine_test PRIVATE TENFOLD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

tenfold_test(windows_test SOURCES harness.cc windows_test.cc LIBRARIES tenfold::core tenfold_reference)
target_compile_definitions(windows_test PRIVATE TENFOLD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
