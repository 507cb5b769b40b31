// One connection of the HTTP port, and the bounds on it that libevent's server lacks. That server
// reads without limit while it writes, times only single reads and writes, and does not notice a
// hang-up while a request is being answered. It lives on the event loop's thread.
#pragma once

#include <memory>

#include "server/transport/http_call.h"

struct bufferevent;
struct evbuffer;
struct evbuffer_cb_info;
struct evhttp_connection;
struct evhttp_request;

namespace tenfold::server {

// The most in a request's first line and headers together.
inline constexpr int64_t kMaxHttpHeadBytes = 32 * kKiB;

class HttpConnection {
 public:
  // `on_fault` is called, from within libevent, once the connection has a fault.
  HttpConnection(evhttp_connection* connection, std::function<void()> on_fault);
  HttpConnection(const HttpConnection&) = delete;
  HttpConnection& operator=(const HttpConnection&) = delete;
  // For when libevent closes it. Its call is abandoned.
  ~HttpConnection();

  // A request has arrived, and Reply must follow.
  void Begin(evhttp_request* request, std::shared_ptr<HttpCall> call);
  // Sends the request's output headers, and the body if there is one.
  void Reply(int code, web::Body* body);

  // Counts `seconds` against its timers and its call's.
  void Tick(double seconds, const Limits& limits, bool others_wait);

  // Unless it is OK, the connection must be closed.
  [[nodiscard]] const absl::Status& fault() const { return fault_; }
  void Fail(const absl::Status& why);

  // Whether it has a call of someone who has been let in. No other keeps it from being closed.
  [[nodiscard]] bool is_busy() const {
    return call_ != nullptr && call_->record().caller != nullptr;
  }
  [[nodiscard]] double idle_seconds() const { return idle_seconds_; }
  [[nodiscard]] bool has_certificate() const;

 private:
  static void OnInput(evbuffer* input, const evbuffer_cb_info* change, void* self);
  static void OnDelivered(evhttp_request* request, void* self);
  [[nodiscard]] int64_t unsent_bytes() const;
  [[nodiscard]] bool has_hung_up() const;

  bufferevent* const stream_;
  const std::function<void()> on_fault_;
  absl::Status fault_;

  double idle_seconds_ = 0;
  bool is_reading_head_ = true;
  double head_seconds_ = 0;
  int head_reads_ = 0;

  std::shared_ptr<HttpCall> call_;
  evhttp_request* unanswered_ = nullptr;
  int64_t unsent_at_tick_ = 0;
};

}  // namespace tenfold::server
