find_package(OpenSSL REQUIRED)

tenfold_layer(access admission rpc)
target_link_libraries(tenfold_access PRIVATE OpenSSL::SSL)
# The TLS options that every supported gRPC has are deprecated in the newest.
set_source_files_properties(tls.cc PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)
