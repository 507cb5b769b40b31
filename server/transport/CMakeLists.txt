tenfold_layer(transport access admission catalog telemetry rpc)
