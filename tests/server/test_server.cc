#include "tests/server/test_server.h"

#include <arpa/inet.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <stdexcept>
#include <thread>
#include <utility>

namespace tenfold::testing {
namespace {

using Bio = std::shared_ptr<BIO>;

Bio Reading(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

std::string Written(const std::function<void(BIO*)>& write) {
  const Bio bio(BIO_new(BIO_s_mem()), BIO_free);
  write(bio.get());
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(bio.get(), &text));
  return {text, size};
}

// Signs itself if there is no authority.
KeyPair MakeCertificate(const std::string& name, const KeyPair* authority, int extension,
                        const char* value) {
  const std::shared_ptr<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::shared_ptr<X509> certificate(X509_new(), X509_free);
  std::shared_ptr<EVP_PKEY> signing_key = key;
  std::shared_ptr<X509> issuer = certificate;
  if (authority != nullptr) {
    signing_key = {
        PEM_read_bio_PrivateKey(Reading(authority->key).get(), nullptr, nullptr, nullptr),
        EVP_PKEY_free};
    issuer = {PEM_read_bio_X509(Reading(authority->certificate).get(), nullptr, nullptr, nullptr),
              X509_free};
  }
  X509* made = certificate.get();
  X509_set_version(made, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(made), std::stol(server::RandomHex(7), nullptr, 16));
  X509_gmtime_adj(X509_getm_notBefore(made), -3600);
  X509_gmtime_adj(X509_getm_notAfter(made), 86400);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_issuer_name(made, X509_get_subject_name(issuer.get()));
  X509_set_pubkey(made, key.get());
  const std::shared_ptr<X509_EXTENSION> added(
      X509V3_EXT_conf_nid(nullptr, nullptr, extension, value), X509_EXTENSION_free);
  X509_add_ext(made, added.get(), -1);
  X509_sign(made, signing_key.get(), EVP_sha256());
  return {Written([&](BIO* out) { PEM_write_bio_X509(out, made); }), Written([&](BIO* out) {
            PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

}  // namespace

server::Options TestOptions() {
  return {.listen = "127.0.0.1:0",
          .metrics_listen = "127.0.0.1:0",
          .threads = 2,
          .limits = {.memory_bytes = 1024 * server::kMiB}};
}

TestServer::TestServer(const server::Options& options, server::Sensors sensors) {
  auto started = server::Server::Start(options, std::move(sensors));
  if (!started.ok()) throw std::runtime_error(started.status().ToString());
  server_ = *std::move(started);
}

std::unique_ptr<server::MemoryAccount> TestServer::FillMemory() {
  auto account = std::make_unique<server::MemoryAccount>(backend().budget);
  const int64_t bytes = backend().limits.main_pool_bytes() - backend().budget.usage().stored_bytes;
  if (!Eventually([&] { return account->GrowNow(bytes).ok(); }))
    throw std::runtime_error("the memory is in use");
  return account;
}

std::string TestServer::Scrape() const {
  const Descriptor socket = Connect(server_->metrics_address());
  const std::string request = "GET /metrics HTTP/1.0\r\n\r\n";
  send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string reply;
  char buffer[16384];
  for (ssize_t n = 0; (n = recv(socket.get(), buffer, sizeof buffer, 0)) > 0;)
    reply.append(buffer, n);
  return reply.substr(reply.find("\r\n\r\n") + 4);
}

double TestServer::Metric(const std::string& series) const {
  const std::string text = Scrape();
  const size_t line = text.find("\n" + series + " ");
  return line == std::string::npos ? NAN : std::stod(text.substr(line + series.size() + 2, 32));
}

bool TestServer::BecomesIdle() {
  return Eventually([&] {
    return Metric("tenfold_calls_in_flight") == 0 && backend().budget.usage().call_bytes == 0;
  });
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = server::Clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (server::Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

Descriptor Connect(const std::string& address) {
  Descriptor connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 20};
  setsockopt(connection.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const sockaddr_in target{.sin_family = AF_INET,
                           .sin_port = htons(std::stoi(address.substr(address.rfind(':') + 1))),
                           .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) != 0) {
    throw std::runtime_error("cannot connect to " + address);
  }
  return connection;
}

TempDirectory::TempDirectory()
    : path_(std::filesystem::temp_directory_path() / ("tenfold-" + server::RandomHex(8))) {
  std::filesystem::create_directory(path_);
}

TempDirectory::~TempDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDirectory::Write(const std::string& name, const std::string& content) {
  std::ofstream(path_ / ".new", std::ios::binary) << content;
  std::filesystem::create_directories((path_ / name).parent_path());
  std::filesystem::rename(path_ / ".new", path_ / name);
  return path_ / name;
}

KeyPair MakeAuthority(const std::string& name) {
  return MakeCertificate(name, nullptr, NID_basic_constraints, "critical,CA:TRUE");
}

KeyPair Issue(const KeyPair& authority) {
  return MakeCertificate("localhost", &authority, NID_subject_alt_name,
                         "DNS:localhost,IP:127.0.0.1");
}

}  // namespace tenfold::testing
