// The keys that Tenfold uses in a call's metadata.
#pragma once

namespace tenfold::proto {

// Call metadata: an upper bound on the size of each request message, in decimal. The server then
// sets aside that much for reading one, in place of its largest message size.
inline constexpr char kMessageBytesKey[] = "tenfold-message-bytes";
// Call metadata, in both directions: the name of the call in the server's log.
inline constexpr char kRequestIdKey[] = "x-request-id";
// Call metadata: W3C Trace Context. Its trace and span go into the server's log.
inline constexpr char kTraceParentKey[] = "traceparent";
// A trailer: what the call took, as NAME=VALUE pairs between commas.
inline constexpr char kUsageKey[] = "tenfold-usage";
// A trailer: the delay of a retryable refusal, in the form that gRPC's retry policy follows.
inline constexpr char kRetryPushbackKey[] = "grpc-retry-pushback-ms";

}  // namespace tenfold::proto
