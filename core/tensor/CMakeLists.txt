tenfold_layer(tensor)
target_link_libraries(tenfold_tensor PUBLIC absl::status absl::statusor absl::strings absl::str_format
                                            absl::inlined_vector absl::function_ref)
