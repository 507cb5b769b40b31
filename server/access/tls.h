// The server's certificate, its key and its clients' authority, reloaded while it runs.
//
// gRPC can watch files, but takes whatever it finds in them, so a half-done rotation would fail
// every new connection. It therefore watches private copies in memory, which change only once the
// operator's files have been checked. One thread at a time may use it.
#pragma once

#include <memory>
#include <string>

#include "server/admission/options.h"
#include "tenfold/core/io/file.h"
#include "tenfold/core/tensor/mutex.h"

struct ssl_ctx_st;
struct ssl_st;

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace tenfold::server {

class Certificates {
 public:
  explicit Certificates(const Options& options)
      : cert_path_(options.tls_cert), key_path_(options.tls_key), ca_path_(options.tls_client_ca) {}

  // Gives whether anything changed. After an error the last good files stay in use.
  absl::StatusOr<bool> Reload();

  // Precondition: Reload has succeeded. This object must outlive the server that uses them.
  [[nodiscard]] std::shared_ptr<grpc::ServerCredentials> MakeCredentials() const;

  // For one HTTP connection, which owns it. Null if there is no memory. Any thread may call it.
  // Precondition: Reload has succeeded.
  [[nodiscard]] ssl_st* NewSession() const;

 private:
  // A file in memory whose content is replaced atomically.
  class Copy {
   public:
    absl::StatusOr<bool> Replace(const std::string& content);
    [[nodiscard]] std::string path() const;

   private:
    Descriptor file_;
    std::string content_;
  };

  const std::string cert_path_;
  const std::string key_path_;
  const std::string ca_path_;
  Copy identity_;  // The key and the chain together, so that they change as one.
  Copy authority_;
  mutable Mutex mutex_;
  std::shared_ptr<ssl_ctx_st> context_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold::server
