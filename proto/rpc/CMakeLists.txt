# What ties the messages to gRPC. The embedded engine does without it.
tenfold_layer(rpc proto)
target_link_libraries(tenfold_rpc PUBLIC gRPC::grpc++)
