tenfold_layer(admission methods)
