// TLS, client certificates and tokens.
#include <thread>

#include "server/catalog/catalog.h"
#include "tests/server/calls.h"

namespace tenfold::testing {
namespace {

using namespace std::chrono_literals;

Metadata Bearer(const std::string& token) { return {{"authorization", "Bearer " + token}}; }

class Access : public ::testing::Test {
 protected:
  Access() { options_.reload_interval = 20ms; }

  void UseCertificate(const KeyPair& pair) {
    options_.tls_cert = files_.Write("server.crt", pair.certificate);
    options_.tls_key = files_.Write("server.key", pair.key);
  }

  Channel DialTls(const KeyPair& trusted, const KeyPair& identity = {}) {
    return Dial(server_->address(),
                grpc::SslCredentials({trusted.certificate, identity.key, identity.certificate}));
  }

  static absl::Status Describe(const Channel& channel, const Metadata& metadata = {}) {
    return RawCall(channel, "Describe", metadata).WriteBytes("").Finish();
  }

  // The refusal must come although no message is ever sent.
  static void ExpectOnlyHealthIsOpen(const Channel& channel, const Metadata& metadata) {
    for (const server::Method& method : server::AllMethods()) {
      const std::string path(method.path);
      RawCall call(channel, path, metadata);
      if (path == kHealthCheck || path == kHealthWatch) {
        EXPECT_TRUE(call.WriteBytes("").Close().Read()) << path;
      } else {
        EXPECT_EQ(call.Finish().code(), StatusCode::kUnauthenticated) << path;
      }
    }
  }

  absl::Status StartError() { return server::Server::Start(options_).status(); }

  TempDirectory files_;
  const KeyPair authority_ = MakeAuthority("ours");
  const KeyPair stranger_ = MakeAuthority("theirs");
  server::Options options_ = TestOptions();
  std::optional<TestServer> server_;
};

TEST_F(Access, TheMethodTableHasEveryMethodOfTheService) {
  const auto& service = *v1::ReduceRequest::descriptor()->file()->service(0);
  for (int i = 0; i < service.method_count(); ++i) {
    const std::string name(service.method(i)->name());
    EXPECT_NE(server::FindMethod("/tenfold.v1.TenfoldService/" + name), nullptr) << name;
  }
}

TEST_F(Access, AMissingOrWrongTokenIsRefusedOnEveryMethodButHealth) {
  UseCertificate(Issue(authority_));
  options_.token_file = files_.Write("tokens", "right\n");
  server_.emplace(options_);
  const Channel channel = DialTls(authority_);
  EXPECT_TRUE(Describe(channel, Bearer("right")).ok());
  EXPECT_TRUE(Describe(channel, {{"authorization", "bearer right"}}).ok());
  for (const Metadata& wrong : {Metadata(), Bearer("wrong"), Bearer("righ"), Bearer("right2"),
                                Bearer(""), Metadata{{"authorization", "right"}}}) {
    ExpectOnlyHealthIsOpen(channel, wrong);
  }
  EXPECT_EQ(Describe(Dial(server_->address()), Bearer("right")).code(), StatusCode::kUnavailable);
}

TEST_F(Access, AMissingOrWrongCertificateIsRefusedOnEveryMethod) {
  UseCertificate(Issue(authority_));
  options_.tls_client_ca = files_.Write("ca.crt", authority_.certificate);
  server_.emplace(options_);
  EXPECT_TRUE(Describe(DialTls(authority_, Issue(authority_))).ok());
  ExpectOnlyHealthIsOpen(DialTls(authority_), {});
  // An authority of the same name, so that the client is sure to offer its certificate.
  for (const KeyPair& wrong : {Issue(stranger_), Issue(MakeAuthority("ours"))}) {
    const Channel channel = DialTls(authority_, wrong);
    for (const server::Method& method : server::AllMethods()) {
      if (!method.needs_credentials) continue;
      const StatusCode code = RawCall(channel, std::string(method.path)).Finish().code();
      EXPECT_TRUE(code == StatusCode::kUnavailable || code == StatusCode::kUnauthenticated)
          << method.path;
    }
  }
}

TEST_F(Access, WithBothConfiguredBothAreNeeded) {
  UseCertificate(Issue(authority_));
  options_.tls_client_ca = files_.Write("ca.crt", authority_.certificate);
  options_.token_file = files_.Write("tokens", "right");
  server_.emplace(options_);
  const Channel certified = DialTls(authority_, Issue(authority_));
  EXPECT_TRUE(Describe(certified, Bearer("right")).ok());
  EXPECT_EQ(Describe(certified).code(), StatusCode::kUnauthenticated);
  EXPECT_EQ(Describe(DialTls(authority_), Bearer("right")).code(), StatusCode::kUnauthenticated);
}

TEST_F(Access, TheHealthPortServesNothingElse) {
  UseCertificate(Issue(authority_));
  options_.health_listen = "127.0.0.1:0";
  const Channel channel = Dial(server_.emplace(options_).server().health_address());
  EXPECT_TRUE(RawCall(channel, kHealthCheck).WriteBytes("").Finish().ok());
  EXPECT_EQ(Describe(channel).code(), StatusCode::kUnimplemented);
}

TEST_F(Access, ATokenFileIsReadAsPeopleSaveIt) {
  files_.Write("real",
               "\xEF\xBB\xBF"
               "first \t\r\n\r\n#comment\r\n  last");
  options_.token_file = files_.path() / "link";
  std::filesystem::create_symlink("real", options_.token_file);
  const Channel channel = Dial(server_.emplace(options_).address());
  EXPECT_TRUE(Describe(channel, Bearer("first")).ok());
  EXPECT_TRUE(Describe(channel, Bearer("last")).ok());
  EXPECT_FALSE(Describe(channel, Bearer("#comment")).ok());
}

TEST_F(Access, TokensAreReloadedAndABadFileChangesNothing) {
  options_.token_file = files_.Write("tokens", "old");
  const Channel channel = Dial(server_.emplace(options_).address());
  files_.Write("tokens", "");
  ASSERT_TRUE(
      Eventually([&] { return server_->Metric("tenfold_credential_reload_failures_total") > 0; }));
  EXPECT_TRUE(Describe(channel, Bearer("old")).ok());
  files_.Write("tokens", "new");
  EXPECT_TRUE(Eventually([&] { return Describe(channel, Bearer("new")).ok(); }));
  EXPECT_FALSE(Describe(channel, Bearer("old")).ok());
  files_.Write("tokens", "#new");
  EXPECT_TRUE(Eventually([&] { return !Describe(channel, Bearer("new")).ok(); }));
}

TEST_F(Access, CertificatesAreReloadedAndTheLastGoodPairIsKept) {
  UseCertificate(Issue(authority_));
  server_.emplace(options_);
  const KeyPair next = Issue(stranger_);
  // Sixty reloads are long enough for gRPC to have looked, had it been shown these.
  for (const std::string& bad : {std::string("junk"), next.certificate}) {
    files_.Write("server.crt", bad);
    const auto failures = [&] {
      return server_->Metric("tenfold_credential_reload_failures_total");
    };
    ASSERT_TRUE(Eventually([&, before = failures()] { return failures() >= before + 60; }));
    EXPECT_TRUE(Describe(DialTls(authority_)).ok());
  }
  files_.Write("server.key", next.key);
  EXPECT_TRUE(Eventually([&] {
    std::this_thread::sleep_for(200ms);  // gRPC logs each handshake that fails.
    return Describe(DialTls(stranger_)).ok();
  }));
}

TEST_F(Access, BadFilesAreStartUpErrors) {
  constexpr StatusCode kInvalid = StatusCode::kInvalidArgument;
  const KeyPair pair = Issue(authority_);
  UseCertificate({pair.certificate, authority_.key});
  EXPECT_TRUE(IsError(StartError(), kInvalid, "--tls-key", "not the key"));
  UseCertificate({pair.certificate + authority_.certificate.substr(0, 100), pair.key});
  EXPECT_TRUE(IsError(StartError(), kInvalid, "--tls-cert", "whole"));
  UseCertificate(pair);
  options_.token_file = files_.Write("tokens", "\r\n");
  EXPECT_TRUE(IsError(StartError(), kInvalid, "--token-file", "no token"));
  files_.Write("tokens", "fine\nsecret words\n");
  EXPECT_TRUE(IsError(StartError(), kInvalid, "--token-file", "line 2"));
  EXPECT_EQ(StartError().message().find("secret"), std::string::npos);
  options_.tls_key.clear();
  EXPECT_TRUE(IsError(StartError(), kInvalid, "--tls-key", "both"));
}

// A data root that does not exist stops each start just after the check, so no port is opened.
TEST_F(Access, BeyondLoopbackItNeedsTlsAndCredentials) {
  options_.data_root = files_.path() / "absent";
  const auto is_allowed = [&] { return FieldOf(StartError()) == "--data-root"; };
  for (const char* address : {"localhost:0", "127.0.0.2:0", "[::1]:0"}) {
    options_.listen = address;
    EXPECT_TRUE(is_allowed()) << address;
  }
  for (const char* address : {"0.0.0.0:0", "[::]:0"}) {
    options_.listen = address;
    EXPECT_TRUE(IsError(StartError(), StatusCode::kFailedPrecondition, "--listen", "--insecure"));
  }
  options_.insecure = true;
  EXPECT_TRUE(is_allowed());
  options_.insecure = false;
  options_.token_file = "tokens";
  EXPECT_FALSE(is_allowed());
  UseCertificate(Issue(authority_));
  EXPECT_TRUE(is_allowed());
  options_.token_file.clear();
  EXPECT_FALSE(is_allowed());
  options_.tls_client_ca = "ca.crt";
  EXPECT_TRUE(is_allowed());
}

}  // namespace
}  // namespace tenfold::testing
