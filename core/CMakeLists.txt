find_package(absl CONFIG REQUIRED)

# Tensors, validation and files: all that a client needs. It holds no kernels.
tenfold_library(base)
target_link_libraries(tenfold_base PUBLIC absl::status absl::statusor absl::strings absl::str_format
                                          absl::inlined_vector absl::function_ref)
add_subdirectory(tensor)
add_subdirectory(plan)
add_subdirectory(io)

if(TENFOLD_BUILD_SERVER)
  add_subdirectory(engine)
endif()
