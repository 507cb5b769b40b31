// Makes room for new connections. gRPC can turn them away, but cannot be told to close an old one,
// so this finds its sockets among the process's descriptors. Thread-safe.
#pragma once

#include "server/transport/gate.h"

namespace tenfold::server {

// Closes connections to the TCP `port` that have no call, until at most `most` are open. Those that
// never sent a byte go first, and then those that have been silent longest.
void CloseIdlestConnections(int port, int64_t most, Gate& gate);

}  // namespace tenfold::server
