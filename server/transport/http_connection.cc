#include "server/transport/http_connection.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <utility>

namespace tenfold::server {
namespace {

// A tiny header takes many times its bytes once parsed. libevent takes each line in two reads.
constexpr int kMaxHeadReads = 2 * 200;

}  // namespace

HttpConnection::HttpConnection(evhttp_connection* connection, std::function<void()> on_fault)
    : stream_(evhttp_connection_get_bufferevent(connection)), on_fault_(std::move(on_fault)) {
  evbuffer_add_cb(bufferevent_get_input(stream_), OnInput, this);
  bufferevent_set_max_single_write(stream_, kMiB);
}

HttpConnection::~HttpConnection() {
  evbuffer_remove_cb(bufferevent_get_input(stream_), OnInput, this);
  if (call_ != nullptr)
    call_->Abandon(fault_.ok() ? absl::CancelledError("the caller hung up") : fault_);
  // After a network error, libevent leaves an unanswered request to its user.
  if (unanswered_ != nullptr && evhttp_request_get_connection(unanswered_) == nullptr)
    evhttp_request_free(unanswered_);
}

void HttpConnection::Fail(const absl::Status& why) {
  fault_.Update(why);
  if (!why.ok()) on_fault_();
}

void HttpConnection::OnInput(evbuffer* input, const evbuffer_cb_info* change, void* self) {
  auto& connection = *static_cast<HttpConnection*>(self);
  connection.is_reading_head_ = true;
  if (change->n_deleted > 0) ++connection.head_reads_;
  if (connection.head_reads_ > kMaxHeadReads ||
      evbuffer_get_length(input) > 2 * kMaxHttpHeadBytes) {
    connection.Fail(absl::ResourceExhaustedError("the caller sent too much ahead of a reply"));
  }
}

void HttpConnection::Begin(evhttp_request* request, std::shared_ptr<HttpCall> call) {
  call_ = std::move(call);
  unanswered_ = request;
  is_reading_head_ = false;
  idle_seconds_ = head_seconds_ = 0;
  head_reads_ = 0;
  // libevent ends the process if its reader runs now. It puts the reader back for the next request.
  bufferevent_data_cb on_write = nullptr;
  bufferevent_event_cb on_event = nullptr;
  void* argument = nullptr;
  bufferevent_getcb(stream_, nullptr, &on_write, &on_event, &argument);
  bufferevent_setcb(stream_, nullptr, on_write, on_event, argument);
  bufferevent_disable(stream_, EV_READ);
}

void HttpConnection::Reply(int code, web::Body* body) {
  evhttp_request* const request = std::exchange(unanswered_, nullptr);
  for (std::string& piece : body != nullptr ? body->TakePieces() : std::vector<std::string>()) {
    auto* const owned = new std::string(std::move(piece));
    const auto release = [](const void*, size_t, void* text) {
      delete static_cast<std::string*>(text);
    };
    if (evbuffer_add_reference(evhttp_request_get_output_buffer(request), owned->data(),
                               owned->size(), release, owned) != 0) {
      delete owned;
      Fail(Overloaded("the system refused it memory"));
    }
  }
  evhttp_request_set_on_complete_cb(request, OnDelivered, this);
  evhttp_send_reply(request, code, code == 429 ? "Too Many Requests" : nullptr, nullptr);
  unsent_at_tick_ = unsent_bytes();
}

void HttpConnection::OnDelivered(evhttp_request* /*request*/, void* self) {
  static_cast<HttpConnection*>(self)->call_.reset();
}

int64_t HttpConnection::unsent_bytes() const {
  return static_cast<int64_t>(evbuffer_get_length(bufferevent_get_output(stream_)));
}

bool HttpConnection::has_hung_up() const {
  pollfd socket = {.fd = bufferevent_getfd(stream_), .events = POLLRDHUP};
  return poll(&socket, 1, 0) > 0;
}

void HttpConnection::Tick(double seconds, const Limits& limits, bool others_wait) {
  if (!is_busy()) idle_seconds_ += seconds;
  if (call_ == nullptr) {
    if (is_reading_head_) head_seconds_ += seconds;
    if (head_seconds_ > Seconds(limits.keepalive_timeout) ||
        idle_seconds_ > Seconds(limits.connection_idle_timeout)) {
      Fail(absl::DeadlineExceededError("no request came in time"));
    }
  } else if (unanswered_ == nullptr) {
    const int64_t unsent = unsent_bytes();
    Fail(
        call_->TickDelivery(seconds, std::exchange(unsent_at_tick_, unsent) - unsent, others_wait));
  } else if (has_hung_up()) {
    Fail(absl::CancelledError("the caller hung up"));
  } else {
    call_->Tick(seconds);
  }
}

// The handshake has refused any certificate that is wrong.
bool HttpConnection::has_certificate() const {
  const SSL* const session = bufferevent_openssl_get_ssl(stream_);
  return session != nullptr && SSL_get0_peer_certificate(session) != nullptr;
}

}  // namespace tenfold::server
