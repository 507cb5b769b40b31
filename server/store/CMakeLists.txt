tenfold_layer(tensor_store tensor)
