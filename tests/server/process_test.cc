// The tenfold-server program: its flags, variables, log and signals.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include "tests/server/calls.h"

namespace tenfold::testing {
namespace {

std::string ReadFile(const std::string& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

bool Has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

class Program {
 public:
  explicit Program(std::vector<std::string> arguments, std::vector<std::string> variables = {},
                   const std::vector<std::string>& launcher = {}) {
    arguments.insert(arguments.begin(),
                     {TENFOLD_SERVER, "--listen=127.0.0.1:0", "--metrics-listen=off"});
    arguments.insert(arguments.begin(), launcher.begin(), launcher.end());
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log_path_.c_str(), O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    EXPECT_EQ(posix_spawn(&id_, arguments[0].c_str(), &actions, nullptr, Pointers(arguments).data(),
                          Pointers(variables).data()),
              0);
    posix_spawn_file_actions_destroy(&actions);
  }

  ~Program() {
    Signal(SIGKILL);
    if (id_ > 0) waitpid(id_, nullptr, 0);
  }

  [[nodiscard]] std::string log() const { return ReadFile(log_path_); }
  [[nodiscard]] bool Logs(const std::string& text) const {
    return Eventually([&] { return Has(log(), text); });
  }

  [[nodiscard]] Channel Connect() const { return Dial(address()); }
  [[nodiscard]] std::string address() const {
    const std::string key = R"("event":"listening","address":")";
    EXPECT_TRUE(Logs(key)) << log();
    const std::string rest = log().substr(log().find(key) + key.size());
    return rest.substr(0, rest.find('"'));
  }

  void Signal(int signal) const {
    if (id_ > 0) kill(id_, signal);
  }

  // -1 if it does not exit by itself.
  int ExitStatus() {
    int status = 0;
    if (id_ <= 0 || !Eventually([&] { return waitpid(id_, &status, WNOHANG) == id_; })) return -1;
    id_ = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

 private:
  static std::vector<char*> Pointers(std::vector<std::string>& strings) {
    std::vector<char*> pointers(strings.size() + 1);
    for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
    return pointers;
  }

  TempDirectory directory_;
  std::string log_path_ = directory_.Write("log", "");
  pid_t id_ = 0;
};

TEST(Process, FlagsWinOverVariables) {
  const Program program(
      {"--threads", "3", "--store-idle-timeout", "1h30m"},
      {"TENFOLD_THREADS=5", "TENFOLD_MEMORY_LIMIT=1.5GiB", "TENFOLD_PORT=tcp://unrelated"});
  const auto reply =
      RawCall(program.Connect(), "Describe").WriteBytes("").ReadReply<v1::DescribeResponse>();
  ASSERT_TRUE(reply.ok()) << reply.status();
  EXPECT_EQ(reply->threads(), 3);
  EXPECT_EQ(reply->limits().memory_limit_bytes(), 1536 * kMiB);
  EXPECT_EQ(reply->limits().store_idle_seconds(), 5400);
}

TEST(Process, MountsComeFromRepeatedFlagsOrAList) {
  TempDirectory files;
  files.Write("a/x.bin", "\1");
  files.Write("b/x.bin", "\2");
  const std::string a = "one=" + (files.path() / "a").string();
  const std::string b = "two=" + (files.path() / "b").string();
  const auto expect_both = [](const Program& program) {
    for (const auto& [name, sum] : {std::pair("one", 1), {"two", 2}}) {
      auto request = Parse<v1::ReduceRequest>(
          "spec { ops: OP_SUM } file { raw { dtype: DTYPE_UINT8 shape: 1 } }");
      request.mutable_file()->set_path(std::string(name) + ":x.bin");
      EXPECT_EQ(FirstValue(ResultOf(Reduce(program.Connect(), request))), sum);
    }
  };
  expect_both(Program({"--mount", a, "--mount", b}));
  expect_both(Program({}, {"TENFOLD_MOUNT=" + a + "," + b}));
}

TEST(Process, ABadValueStopsItAndNamesTheFlag) {
  const struct {
    std::vector<std::string> arguments, variables;
    std::string message;
  } cases[] = {
      {{"--memory-limit=lots"}, {}, "--memory-limit: 'lots'"},
      {{}, {"TENFOLD_MEMORY_LIMIT=1GiBB"}, "--memory-limit: '1GiBB'"},
      {{"--memory-limit=1MiB"}, {}, "--memory-limit: 1048576"},
      {{"--memory-limit=1GiB", "--max-message-size=1GiB"}, {}, "--max-message-size"},
      {{"--threads=-1"}, {}, "--threads"},
      {{"--upload-timeout=0"}, {}, "--upload-timeout"},
      {{"--log-level=loud"}, {}, "--log-level"},
      {{"--mount=nameless"}, {}, "mount"},
      {{"--max-connections=0"}, {}, "--max-connections"},
      {{"--metrics-listen=unix:metrics"}, {}, "--metrics-listen"},
      {{"--data-root=/dev/null"}, {}, "--data-root"},
  };
  for (const auto& [arguments, variables, message] : cases) {
    Program program(arguments, variables);
    EXPECT_GT(program.ExitStatus(), 0) << message;
    EXPECT_TRUE(Has(program.log(), message)) << program.log();
  }
}

TEST(Process, EveryFlagHasAVariableAndIsDocumented) {
  Program program({"--help"});
  ASSERT_EQ(program.ExitStatus(), 0);
  const std::string manual = ReadFile("docs/operations.md");
  std::istringstream words(program.log());
  int flags = 0;
  for (std::string word; words >> word;) {
    if (!word.starts_with("--") || word == "--help" || word == "--version") continue;
    ++flags;
    EXPECT_TRUE(Has(manual, "| `" + word + "`")) << word;
    for (char& c : word) c = c == '-' ? '_' : static_cast<char>(std::toupper(c));
    EXPECT_TRUE(Has(program.log(), "TENFOLD" + word.substr(1))) << word;
  }
  EXPECT_GT(flags, 25);
}

TEST(Process, TheLogIsJsonLinesWithRequestIdsAndNoToken) {
  TempDirectory files;
  Program program({"--log-level=debug", "--token-file", files.Write("tokens", "s3cret")});
  const Channel channel = program.Connect();
  const Metadata right = {{"authorization", "Bearer s3cret"}, {"x-request-id", "job-1"}};
  EXPECT_TRUE(Reduce(channel, SumOfOnes(1), right).ok());
  EXPECT_FALSE(Reduce(channel, SumOfOnes(1), {{"authorization", "Bearer s3cret2"}}).ok());
  EXPECT_FALSE(
      RawCall(channel, "Delete", right).WriteBytes("\x0a\x01\xff").Finish().ok());  // Not UTF-8.
  EXPECT_FALSE(RawCall(channel, kHealthCheck).WriteBytes("\x0a\x03\"\n}").Finish().ok());
  program.Signal(SIGTERM);
  ASSERT_EQ(program.ExitStatus(), 0);

  const std::string log = program.log();
  EXPECT_TRUE(Has(
      log, R"("request_id":"job-1","method":"Reduce","op":"sum","dtype":"uint8","status":"OK")"))
      << log;
  EXPECT_TRUE(Has(log, R"("status":"UNAUTHENTICATED")"));
  EXPECT_FALSE(Has(log, "s3cret"));
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    EXPECT_TRUE(line.starts_with(R"({"time":")") && line.ends_with('}')) << line;
  }
}

TEST(Process, OnlyTheDebugLogHoldsValues) {
  const struct {
    std::string request, value;
  } cases[] = {
      {"spec { ops: OP_SUM } tensor { dtype: DTYPE_INT64 shape: 2 int_values: "
       "[9223372036854775807, 4242] }",
       "9.22337"},
      {"spec { ops: OP_SUM } tensor { dtype: DTYPE_INT8 shape: 1 int_values: 31415926535 }",
       "31415926535"},
  };
  for (const std::string level : {"info", "debug"}) {
    Program program({"--log-level", level});
    for (const auto& [request, value] : cases) {
      const absl::Status status =
          Reduce(program.Connect(), Parse<v1::ReduceRequest>(request)).status();
      ASSERT_TRUE(Has(status.ToString(), value)) << status;
    }
    program.Signal(SIGTERM);
    ASSERT_EQ(program.ExitStatus(), 0);
    for (const auto& [request, value] : cases)
      EXPECT_EQ(Has(program.log(), value), level == "debug");
    EXPECT_TRUE(Has(program.log(), R"("field":"tensor.int_values)")) << program.log();
  }
}

TEST(Process, SilentSocketsUnderALowDescriptorLimitDoNotStopItAccepting) {
#ifndef GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS
  GTEST_SKIP() << "this gRPC cannot turn away a burst of connections";
#endif
  const Program program({"--keepalive-timeout=10m"}, {},
                        {"/bin/sh", "-c", R"(ulimit -n 128 && exec "$0" "$@")"});
  const std::string address = program.address();
  std::vector<Descriptor> silent(150);
  for (Descriptor& connection : silent) connection = Connect(address);
  EXPECT_TRUE(Eventually([&] { return Reduce(Dial(address), SumOfOnes(1)).ok(); }));
  EXPECT_FALSE(Has(program.log(), "descriptor")) << program.log();
}

TEST(Process, ASecondInterruptEndsADrain) {
  Program program({"--drain-timeout=1h"});
  RawCall call(program.Connect(), "Put");
  // A message this large is taken only once the call is admitted.
  auto first = Parse<v1::PutRequest>("header { tensor { dtype: DTYPE_UINT8 shape: 16777217 } }");
  first.set_data(std::string(16 * kMiB, '\1'));
  call.Write(first);
  program.Signal(SIGINT);
  ASSERT_TRUE(program.Logs(R"("event":"draining")"));
  program.Signal(SIGINT);
  EXPECT_EQ(program.ExitStatus(), 130);
}

TEST(Process, SigtermDrains) {
  Program program({});
  const Channel channel = program.Connect();
  RawCall call(channel, "ReduceStream");
  // A message this large is taken only once the call is admitted.
  v1::ReduceStreamRequest first = Parse<v1::ReduceStreamRequest>(
      "header { request { spec { ops: OP_SUM } tensor { dtype: DTYPE_UINT8 shape: 16777217 } } }");
  first.set_data(std::string(16 * kMiB, '\1'));
  call.Write(first);
  program.Signal(SIGTERM);
  ASSERT_TRUE(program.Logs(R"("event":"draining")"));
  call.Write(Parse<v1::ReduceStreamRequest>(R"(data: "\1")"));
  EXPECT_EQ(FirstValue(ResultOf(call.ReadPieces())), 16 * kMiB + 1);
  EXPECT_EQ(program.ExitStatus(), 0);
}

}  // namespace
}  // namespace tenfold::testing
