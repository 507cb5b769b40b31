find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)

add_compile_definitions(TENFOLD_VERSION="${PROJECT_VERSION}")

# The commands, without the parser.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM sources main.cc parser.cc)
add_library(tenfold_cli STATIC ${sources})
target_include_directories(tenfold_cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tenfold_cli
  PUBLIC tenfold::embedded_client
  PRIVATE tenfold::axes tenfold::format tenfold::inspect tenfold::io absl::cleanup absl::synchronization absl::time nlohmann_json::nlohmann_json
          OpenSSL::Crypto PkgConfig::libzip)

# Flags are read once, and optimizing CLI11 takes longer than the rest of the CLI.
add_library(tenfold_cli_parser STATIC parser.cc)
target_compile_options(tenfold_cli_parser PRIVATE -O0)
target_link_libraries(tenfold_cli_parser PRIVATE tenfold_cli CLI11::CLI11)

add_executable(tenfold main.cc)
set_source_files_properties(main.cc parser.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
# The linker keeps the first copy of each template. The parser comes last, or its unoptimized copies of
# std::string's members would serve the whole program.
target_link_libraries(tenfold PRIVATE tenfold_cli tenfold_cli_parser)
tenfold_use_allocator(tenfold)

# The shell asks the installed program for its completions, so the two cannot drift apart.
file(CONFIGURE OUTPUT completions/tenfold CONTENT "source <(tenfold completions bash)\n")
file(CONFIGURE OUTPUT completions/tenfold.fish CONTENT "tenfold completions fish | source\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/completions/tenfold
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/completions/tenfold.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
