#include "server/transport/connections.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "tenfold/core/io/file.h"

namespace tenfold::server {
namespace {

// 0 unless it is a TCP socket with such an end. IPv4 and IPv6 keep the port at the same offset.
int PortOf(int socket, decltype(getsockname) get_name) {
  sockaddr_in6 name{};
  socklen_t size = sizeof name;
  get_name(socket, reinterpret_cast<sockaddr*>(&name), &size);
  return name.sin6_family == AF_INET || name.sin6_family == AF_INET6 ? ntohs(name.sin6_port) : 0;
}

}  // namespace

void CloseIdlestConnections(int port, int64_t most, Gate& gate) {
  std::vector<int> sockets;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error); entry != end(entry);
       entry.increment(error)) {
    sockets.push_back(std::stoi(entry->path().filename()));
  }
  if (std::ssize(sockets) <= most) return;

  std::set<std::string> busy_ports;
  for (const std::string& peer : gate.BusyPeers())
    busy_ports.insert(peer.substr(peer.rfind(':') + 1));
  int64_t open = 0;
  std::vector<std::tuple<bool, int64_t, int, int>> idle;
  for (const int socket : sockets) {
    const int peer = PortOf(socket, getsockname) == port ? PortOf(socket, getpeername) : 0;
    if (peer == 0) continue;
    ++open;
    if (busy_ports.contains(std::to_string(peer))) continue;
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
    idle.emplace_back(info.tcpi_bytes_received > 0, -int64_t{info.tcpi_last_data_recv}, socket,
                      peer);
  }
  std::ranges::sort(idle);
  for (const auto& [has_spoken, recency, socket, peer] : idle) {
    if (open-- <= most) break;
    // gRPC owns the descriptor, and may have closed it since. A copy cannot change meaning.
    const Descriptor copy(fcntl(socket, F_DUPFD_CLOEXEC, 0));
    if (PortOf(copy.get(), getsockname) == port && PortOf(copy.get(), getpeername) == peer)
      shutdown(copy.get(), SHUT_RDWR);
  }
}

}  // namespace tenfold::server
