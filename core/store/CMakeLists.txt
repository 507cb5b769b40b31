tenfold_layer(store io)
