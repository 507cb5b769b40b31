find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# All of the CLI but its flags.
add_library(tenfold_cli STATIC
  array_text.cc commands.cc json.cc literal.cc number_text.cc reduce_command.cc terminal.cc values.cc
  load/chart.cc load/config.cc load/html_report.cc load/known_answer.cc load/runner.cc load/tally.cc
  load/text_report.cc)
target_include_directories(tenfold_cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tenfold_cli PUBLIC tenfold::client
                      PRIVATE tenfold::io absl::cleanup absl::time nlohmann_json::nlohmann_json)

add_executable(tenfold main.cc)
target_compile_definitions(tenfold PRIVATE TENFOLD_VERSION="${PROJECT_VERSION}")
# Flags are read once, and optimizing CLI11 takes longer than the rest of the CLI.
target_compile_options(tenfold PRIVATE -O0)
set_source_files_properties(main.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(tenfold PRIVATE tenfold_cli CLI11::CLI11)
tenfold_use_allocator(tenfold)
