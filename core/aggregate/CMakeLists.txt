tenfold_layer(aggregate expr numeric)
