// How the reports of `tenfold stats` and `tenfold diff` are worded.
#pragma once

#include <string>

#include "client/cli/inspect/table.h"
#include "tenfold/core/plan/inspection.h"

namespace tenfold::cli {

// "nonfinite", "outlier", "unread" or "damaged"; empty for none.
std::string NameOf(ArrayStats::Finding finding);
// "same", "close", "differs", "shape", "only A", "only B" or "error".
std::string NameOf(ArrayDiff::Verdict verdict);

// The rows of the suspects that the summary names, by rank.
std::vector<const ArrayStats*> NamedSuspects(const StatsReport& report);
// Such as "holds 2 NaN". Precondition: it is a suspect.
std::string WhatIsWrong(const ArrayStats& array);

// The cells from "outlier" to "missing". Precondition: the array was read.
Row FigureCells(const ArrayStats& array, int digits);

// These end in a newline.
std::string TableText(const StatsReport& report);
std::string TableText(const DiffReport& report);
std::string SummaryText(const StatsReport& report);
std::string SummaryText(const DiffReport& report);

}  // namespace tenfold::cli
