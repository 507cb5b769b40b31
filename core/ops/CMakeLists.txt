tenfold_layer(ops aggregate)
