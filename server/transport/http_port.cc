#include "server/transport/http_port.h"

#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <thread>
#include <utility>

#include "server/telemetry/log.h"
#include "server/transport/http_gate.h"

namespace tenfold::server {

// Between Listen and Stop, only its own thread touches it.
class HttpPort::Loop {
 public:
  Loop(HttpPort& port, web::OriginPolicy policy, bool has_tls)
      : gate(port.services_, port.reception_, std::move(policy), port.mailbox_),
        port_(port),
        has_tls_(has_tls) {}

  // A running step stops at its next check, and then hands its call back to the loop.
  void Stop() {
    port_.mailbox_->Post([this] {
      Sweep();
      server_.reset();
    });
    thread_.join();
  }

  // Gives the port that it bound, or 0.
  int Listen(const Address& address) {
    const bool is_ipv6 = address.host.starts_with('[');
    const std::string host =
        is_ipv6 ? address.host.substr(1, address.host.size() - 2) : address.host;
    const addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (!server_ || !wake_ ||
        getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), &wanted, &found) != 0)
      return 0;
    listener_ =
        evconnlistener_new_bind(base_.get(), nullptr, nullptr,
                                LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                SOMAXCONN, found->ai_addr, static_cast<int>(found->ai_addrlen));
    freeaddrinfo(found);
    if (listener_ == nullptr || evhttp_bind_listener(server_.get(), listener_) == nullptr) return 0;
    const int socket = evconnlistener_get_fd(listener_);
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    sockaddr_in6 name{};  // IPv4 keeps its port at the same offset.
    socklen_t size = sizeof name;
    getsockname(socket, reinterpret_cast<sockaddr*>(&name), &size);

    Configure();
    thread_ = std::thread([this] { Run(); });
    return ntohs(name.sin6_port);
  }

  void Tick(double seconds, bool others_wait) {
    if (!server_) return;
    evconnlistener_enable(listener_);
    for (auto& entry : connections_) entry.second.Tick(seconds, limits_, others_wait);
  }

  HttpGate gate;

 private:
  template <typename T, auto Free>
  using Handle = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;

  void Configure() {
    // Without descriptors, accepting would fail again at once. The next tick tries again.
    evconnlistener_set_error_cb(
        listener_, [](evconnlistener* listener, void*) { evconnlistener_disable(listener); });
    evhttp_set_max_headers_size(server_.get(), kMaxHttpHeadBytes);
    // Every method and a small body are let in, so that the gate's refusal is JSON.
    evhttp_set_allowed_methods(server_.get(), 0xffff);
    evhttp_set_max_body_size(server_.get(), 4 * kKiB);
    evhttp_set_bevcb(
        server_.get(),
        [](event_base*, void* self) { return static_cast<Loop*>(self)->NewStream(); }, this);
    evhttp_set_gencb(
        server_.get(),
        [](evhttp_request* request, void* self) { static_cast<Loop*>(self)->OnRequest(request); },
        this);
    event_add(wake_.get(), nullptr);
  }

  void Run() {
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    while (server_ || !gate.AwaitNoCalls({})) event_base_loop(base_.get(), EVLOOP_ONCE);
  }

  // This is libevent's only sign of a new connection, and it comes before the connection exists.
  bufferevent* NewStream() {
    bufferevent* stream = nullptr;
    if (!has_tls_) {
      stream = bufferevent_socket_new(base_.get(), -1, BEV_OPT_CLOSE_ON_FREE);
    } else if (ssl_st* const session = port_.certificates_.NewSession()) {
      stream = bufferevent_openssl_socket_new(base_.get(), -1, session, BUFFEREVENT_SSL_ACCEPTING,
                                              BEV_OPT_CLOSE_ON_FREE);
    }
    if (stream == nullptr) return nullptr;
    bufferevent_incref(stream);
    accepted_.push_back(stream);
    Wake();
    return stream;
  }

  void Wake() { event_active(wake_.get(), EV_READ, 0); }

  static void OnWake(evutil_socket_t /*bell*/, int16_t /*events*/, void* self) {
    auto& loop = *static_cast<Loop*>(self);
    loop.port_.mailbox_->Run();
    loop.Sweep();
  }

  // Takes in the connections that were accepted, and closes those that have a fault or no room.
  void Sweep() {
    for (bufferevent* const stream : std::exchange(accepted_, {})) {
      // Its callbacks are given its connection, unless that has been closed already.
      void* argument = nullptr;
      bufferevent_getcb(stream, nullptr, nullptr, nullptr, &argument);
      if (auto* const connection = static_cast<evhttp_connection*>(argument)) Adopt(connection);
      bufferevent_decref(stream);
    }
    if (!std::exchange(has_faults_, false)) return;
    for (auto entry = connections_.begin(); entry != connections_.end();) {
      const auto& [handle, connection] = *entry++;
      if (!connection.fault().ok()) evhttp_connection_free(handle);
    }
  }

  void Adopt(evhttp_connection* handle) {
    // Each may hold a head and a TLS session, for which no call is charged.
    const int64_t most = std::min(limits_.max_connections / 4 + 1, limits_.memory_bytes / kMiB);
    if (std::ssize(connections_) >= most) {
      const auto idlest = std::ranges::max_element(connections_, {}, [](const auto& entry) {
        return std::pair(!entry.second.is_busy(), entry.second.idle_seconds());
      });
      if (idlest->second.is_busy()) return evhttp_connection_free(handle);
      evhttp_connection_free(idlest->first);
    }
    connections_.try_emplace(handle, handle, [this] {
      has_faults_ = true;
      Wake();
    });
    evhttp_connection_set_closecb(
        handle,
        [](evhttp_connection* closed, void* self) {
          static_cast<Loop*>(self)->connections_.erase(closed);
        },
        this);
  }

  void OnRequest(evhttp_request* request) {
    const auto found = connections_.find(evhttp_request_get_connection(request));
    // Where NewStream fails, libevent goes on with a stream of its own, without TLS.
    if (found == connections_.end()) return evhttp_send_error(request, HTTP_SERVUNAVAIL, nullptr);
    gate.Enter(request, found->second);
  }

  HttpPort& port_;
  const Limits& limits_ = port_.services_.backend.limits;
  const bool has_tls_;
  const Handle<event_base, event_base_free> base_{event_base_new()};
  const Handle<event, event_free> wake_{base_ ? event_new(base_.get(), port_.mailbox_->descriptor(),
                                                          EV_READ | EV_PERSIST, OnWake, this)
                                              : nullptr};
  std::vector<bufferevent*> accepted_;
  std::map<evhttp_connection*, HttpConnection> connections_;
  bool has_faults_ = false;
  Handle<evhttp, evhttp_free> server_{base_ ? evhttp_new(base_.get()) : nullptr};
  evconnlistener* listener_ = nullptr;  // The server's.
  std::thread thread_;
};

HttpPort::HttpPort(CallServices& services, Reception& reception, const Certificates& certificates)
    : services_(services),
      reception_(reception),
      certificates_(certificates),
      mailbox_(std::make_shared<Mailbox>()) {}

HttpPort::~HttpPort() { Close(); }

absl::Status HttpPort::Listen(const Options& options, Address address) {
  constexpr char kFlag[] = "--http-listen";
  if (!address.socket_path.empty())
    return InvalidField(kFlag, "it takes HOST:PORT, and no Unix socket");
  const bool has_tls = !options.tls_cert.empty();
  TENFOLD_ASSIGN_OR_RETURN(web::OriginPolicy policy,
                           web::OriginPolicy::Create(options.http_origins, options.http_hosts,
                                                     !has_tls && options.token_file.empty()));
  event_set_log_callback([](int /*severity*/, const char* message) {
    Log(LogLevel::kWarning, "libevent", {{"message", std::string(message)}});
  });
  loop_ = std::make_unique<Loop>(*this, std::move(policy), has_tls);
  const int bound = loop_->Listen(address);
  if (bound == 0) return CannotListen(kFlag, address);
  address.port = bound;
  address_ = address.ToString();
  is_open_ = true;
  return absl::OkStatus();
}

void HttpPort::Tick(double seconds, bool others_wait) {
  // Once the loop has stopped, what is posted is never run.
  if (is_open_) mailbox_->Post([=, this] { loop_->Tick(seconds, others_wait); });
}

bool HttpPort::AwaitNoCalls(Clock::time_point deadline) {
  return !is_open_ || loop_->gate.AwaitNoCalls(deadline);
}

void HttpPort::Close() {
  if (is_open_.exchange(false)) loop_->Stop();
}

}  // namespace tenfold::server
