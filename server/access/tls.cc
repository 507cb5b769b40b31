#include "server/access/tls.h"

#include <fcntl.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "server/access/credential_file.h"

namespace tenfold::server {
namespace {

constexpr unsigned kWatchSeconds = 1;

template <typename T, auto Free>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;
using Certificate = Owned<X509, X509_free>;

Owned<BIO, BIO_free> Reader(const std::string& text) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Without this OpenSSL would prompt for an encrypted key's password.
int NoPassword(char*, int, int, void*) { return -1; }

absl::StatusOr<std::vector<Certificate>> ParseChain(const std::string& text,
                                                    const std::string& path, const char* flag) {
  std::vector<Certificate> chain;
  const auto reader = Reader(text);
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr))
    chain.emplace_back(next);
  const bool read_to_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (chain.empty() || !read_to_end)
    return InvalidField(flag, path + ": it is not whole PEM certificates");
  return chain;
}

// Loads the pair as gRPC will, so that whatever OpenSSL objects to is found here.
absl::Status CheckPair(const std::vector<Certificate>& chain, const std::string& key_text,
                       const std::string& key_path) {
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(Reader(key_text).get(), nullptr, NoPassword, nullptr));
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_server_method()));
  absl::Status status;
  if (key == nullptr) {
    status = InvalidField("--tls-key", key_path + ": it is not an unencrypted PEM private key");
  } else if (X509_check_private_key(chain[0].get(), key.get()) != 1) {
    status = InvalidField("--tls-key",
                          key_path + ": it is not the key of the certificate in --tls-cert");
  } else if (SSL_CTX_use_certificate(context.get(), chain[0].get()) != 1) {
    status = InvalidField("--tls-cert", "its key or signature is too weak for OpenSSL to use");
  }
  ERR_clear_error();
  return status;
}

// From files that have been checked. `authority` is empty if clients show no certificates.
absl::StatusOr<std::shared_ptr<SSL_CTX>> MakeContext(const std::string& identity,
                                                     const std::string& authority) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* const settings = context.get();
  const bool is_loaded =
      settings != nullptr && SSL_CTX_use_certificate_chain_file(settings, identity.c_str()) == 1 &&
      SSL_CTX_use_PrivateKey_file(settings, identity.c_str(), SSL_FILETYPE_PEM) == 1 &&
      (authority.empty() ||
       SSL_CTX_load_verify_locations(settings, authority.c_str(), nullptr) == 1);
  ERR_clear_error();
  if (!is_loaded) return InvalidField("--tls-cert", "OpenSSL cannot use its chain");
  SSL_CTX_set_min_proto_version(settings, TLS1_2_VERSION);
  SSL_CTX_set_mode(settings, SSL_MODE_RELEASE_BUFFERS);
  // No session is resumed, so each connection meets the certificates as they are now.
  SSL_CTX_set_options(settings, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_session_cache_mode(settings, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(settings, 0);
  if (!authority.empty()) {
    // As for gRPC, one is asked for here and required later.
    SSL_CTX_set_verify(settings, SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_client_CA_list(settings, SSL_load_client_CA_file(authority.c_str()));
  }
  return context;
}

}  // namespace

absl::StatusOr<bool> Certificates::Copy::Replace(const std::string& content) {
  if (content == content_) return false;
  Descriptor next(memfd_create("tenfold-tls", MFD_CLOEXEC));
  if (next.get() < 0 || write(next.get(), content.data(), content.size()) != std::ssize(content) ||
      (file_.get() >= 0 && dup3(next.get(), file_.get(), O_CLOEXEC) < 0)) {
    return FileError(errno, "cannot copy the certificates");
  }
  if (file_.get() < 0) file_ = std::move(next);
  content_ = content;
  return true;
}

std::string Certificates::Copy::path() const {
  return "/proc/self/fd/" + std::to_string(file_.get());
}

absl::StatusOr<bool> Certificates::Reload() {
  TENFOLD_ASSIGN_OR_RETURN(const std::string cert, ReadCredentialFile(cert_path_, "--tls-cert"));
  TENFOLD_ASSIGN_OR_RETURN(const std::string key, ReadCredentialFile(key_path_, "--tls-key"));
  TENFOLD_ASSIGN_OR_RETURN(const auto chain, ParseChain(cert, cert_path_, "--tls-cert"));
  TENFOLD_RETURN_IF_ERROR(CheckPair(chain, key, key_path_));
  bool authority_changed = false;
  if (!ca_path_.empty()) {
    TENFOLD_ASSIGN_OR_RETURN(const std::string ca, ReadCredentialFile(ca_path_, "--tls-client-ca"));
    TENFOLD_RETURN_IF_ERROR(ParseChain(ca, ca_path_, "--tls-client-ca").status());
    TENFOLD_ASSIGN_OR_RETURN(authority_changed, authority_.Replace(ca));
  }
  TENFOLD_ASSIGN_OR_RETURN(const bool identity_changed,
                           identity_.Replace(key == cert ? cert : key + "\n" + cert));
  if (!identity_changed && !authority_changed) return false;
  TENFOLD_ASSIGN_OR_RETURN(
      std::shared_ptr<SSL_CTX> context,
      MakeContext(identity_.path(), ca_path_.empty() ? "" : authority_.path()));
  const Lock lock(mutex_);
  context_ = std::move(context);
  return true;
}

SSL* Certificates::NewSession() const {
  const Lock lock(mutex_);
  return SSL_new(context_.get());
}

std::shared_ptr<grpc::ServerCredentials> Certificates::MakeCredentials() const {
  const bool mutual = !ca_path_.empty();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          identity_.path(), identity_.path(), mutual ? authority_.path() : "", kWatchSeconds));
  options.watch_identity_key_cert_pairs();
  if (mutual) {
    options.watch_root_certs();
    // Not required here, since health checks need none. The gate requires it of other calls.
    options.set_cert_request_type(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

}  // namespace tenfold::server
