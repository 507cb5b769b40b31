find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc internal/*.cc)
tenfold_library(client ${sources})
target_link_libraries(tenfold_client PUBLIC tenfold::base Threads::Threads PRIVATE tenfold::rpc)

if(TENFOLD_BUILD_SERVER)
  add_subdirectory(embedded)
endif()
