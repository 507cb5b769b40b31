find_library(TENFOLD_MPFR mpfr REQUIRED)
find_library(TENFOLD_GMP gmp REQUIRED)
find_path(TENFOLD_MPFR_INCLUDE_DIR mpfr.h REQUIRED)

# The exact oracle and the generators of test cases. It links no kernels.
add_library(tenfold_reference STATIC check.cc expectation.cc number.cc random_case.cc
                                     random_values.cc request.cc truth.cc)
target_include_directories(tenfold_reference PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(tenfold_reference SYSTEM PRIVATE ${TENFOLD_MPFR_INCLUDE_DIR})
target_link_libraries(tenfold_reference PUBLIC tenfold::base PRIVATE ${TENFOLD_MPFR} ${TENFOLD_GMP})
