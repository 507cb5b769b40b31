// Requests written as text, with payloads beside them.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "google/protobuf/text_format.h"
#include "tenfold/proto/result.h"

namespace tenfold::testing {

// In `text`, "\0\0\0\0" refers to the first payload, "\1\0\0\0" to the second, and so on.
template <typename Message>
proto::Parcel Request(const std::string& text, const std::vector<SharedBytes>& payloads = {}) {
  proto::Parcel parcel{std::make_unique<Message>()};
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, parcel.message.get())) << text;
  for (const SharedBytes& payload : payloads) parcel.payloads.Add(payload);
  return parcel;
}

template <typename T>
SharedBytes Borrow(const std::vector<T>& values) {
  return MemorySource(std::as_bytes(std::span(values)));
}

}  // namespace tenfold::testing
