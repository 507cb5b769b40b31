tenfold_test(order_test
  SOURCES ../engine/harness.cc cases_test.cc definitions.cc order_oracle.cc passes_test.cc
          property_test.cc
  LIBRARIES tenfold::core tenfold_reference ${TENFOLD_MPFR} ${TENFOLD_GMP}
  SHARDS 2)
target_include_directories(order_test SYSTEM PRIVATE ${TENFOLD_MPFR_INCLUDE_DIR})
target_compile_definitions(order_test PRIVATE TENFOLD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
