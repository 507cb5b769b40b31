# Asking by coordinate: selections, calendar groups and weights.
tenfold_layer(axes source)
