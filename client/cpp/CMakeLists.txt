find_package(Threads REQUIRED)

tenfold_library(client client.cc internal/channel.cc internal/connection.cc internal/derivatives.cc
                internal/encode.cc internal/loan.cc internal/payload.cc internal/target.cc
                internal/uploads.cc internal/worker_pool.cc)
target_link_libraries(tenfold_client PUBLIC tenfold::base Threads::Threads PRIVATE tenfold::rpc)
