// Reads the partial states of format version 1, which stored states keep for ever. Thread-safe.
#pragma once

#include "tenfold/core/aggregate/state.h"
#include "tenfold/core/engine/partial_format.h"

namespace tenfold::engine {

// Reads what lies between the version and the checksum.
void ReadVersion1(ByteReader in, ParsedPartial& parsed);

// Converts the states to today's. False if they are not ones that `limits` allow.
bool LoadVersion1States(std::string_view bytes, const ops::LoadLimits& limits,
                        Accumulator& accumulator);

}  // namespace tenfold::engine
