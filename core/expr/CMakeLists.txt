tenfold_layer(expr plan simd)
target_link_libraries(tenfold_expr PRIVATE absl::flat_hash_map absl::flat_hash_set)
