// Single values and labels, as JSON and CSV spell them. Thread-safe.
#pragma once

#include "server/web/result.h"

namespace tenfold::web {

// No number of that dtype is spelt with more.
int64_t MostCellBytes(DType dtype);

// Appends it, with the fewest digits that read back as the same value of its dtype. What is missing
// is null in JSON, as is NaN, and empty in CSV.
void AppendValue(std::string& out, const LabelledResult::Variable& variable, int64_t index,
                 Format format);

// Its label, or without a coordinate the index itself.
std::string LabelCell(const LabelledAxis& axis, int64_t index, Format format);

// In CSV, text that a spreadsheet would take for a formula gets an apostrophe before it.
std::string TextCell(const std::string& text, Format format);

}  // namespace tenfold::web
