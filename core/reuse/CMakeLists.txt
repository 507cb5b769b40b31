tenfold_layer(reuse core cache)
