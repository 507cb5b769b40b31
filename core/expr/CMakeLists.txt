tenfold_layer(expr plan simd)
