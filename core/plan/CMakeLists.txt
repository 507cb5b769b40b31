tenfold_layer(plan tensor)
