find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET GLOBAL libevent libevent_openssl)

tenfold_layer(transport access admission catalog telemetry web rpc)
target_link_libraries(tenfold_transport PRIVATE OpenSSL::SSL PkgConfig::libevent)
