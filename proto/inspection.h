// The options and reports of Summarize and Compare, to and from their messages. Thread-safe.
#pragma once

#include "tenfold/core/plan/inspection.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::proto {

// These leave the request's files alone. The engine checks the options.
void Encode(const StatsOptions& options, v1::SummarizeRequest& out);
void Encode(const DiffOptions& options, v1::CompareRequest& out);
StatsOptions DecodeOptions(const v1::SummarizeRequest& request);
DiffOptions DecodeOptions(const v1::CompareRequest& request);

void Encode(const ArrayStats& row, v1::ArrayStats& out);
void Encode(const ArrayDiff& row, v1::ArrayDiff& out);
void Encode(const SkippedObject& object, v1::ListResponse::Skipped& out);
void Encode(const StatsSummary& summary, v1::StatsSummary& out);
void Encode(const DiffSummary& summary, v1::DiffSummary& out);

// Adds what the next reply has to the report. DATA_LOSS if a row contradicts itself.
absl::Status AddReply(const v1::SummarizeResponse& reply, StatsReport& report);
absl::Status AddReply(const v1::CompareResponse& reply, DiffReport& report);

}  // namespace tenfold::proto
