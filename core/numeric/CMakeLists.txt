tenfold_layer(numeric tensor)
