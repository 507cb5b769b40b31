# The methods, run inside the caller's process. It links no gRPC.
tenfold_layer(embedded methods)
target_include_directories(tenfold_embedded PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
