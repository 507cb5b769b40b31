find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)

add_compile_definitions(TENFOLD_VERSION="${PROJECT_VERSION}")

# What each method does with its messages. It opens no socket, so fuzzers can drive it.
tenfold_library(handlers accumulation.cc backend.cc budget.cc derivative_handlers.cc handler.cc
                info_handlers.cc machine.cc merge_handler.cc options.cc reduce_handlers.cc request.cc
                store.cc store_handlers.cc)
target_link_libraries(tenfold_handlers
  PUBLIC tenfold::core tenfold::io tenfold::proto tenfold::health_proto tenfold::reflection_proto)

# Ports, credentials, threads, timers, metrics and the log.
tenfold_library(serving address.cc call.cc charge.cc gate.cc log.cc metrics.cc server.cc tls.cc
                tokens.cc workers.cc)
target_link_libraries(tenfold_serving
  PUBLIC tenfold::handlers
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::SSL prometheus-cpp::pull spdlog::spdlog)
# The TLS options that every supported gRPC has are deprecated in the newest.
set_source_files_properties(tls.cc PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)

add_executable(tenfold-server flags.cc main.cc)
target_include_directories(tenfold-server PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenfold-server PRIVATE tenfold::serving absl::time CLI11::CLI11)
# It runs once, and CLI11 is slow to optimize.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
tenfold_use_allocator(tenfold-server)
