# Rolling and cumulative reductions, as sources of the graph.
tenfold_layer(window planner)
