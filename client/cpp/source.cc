#include "tenfold/client/source.h"

#include "client/cpp/internal/derivation.h"

namespace tenfold {
namespace {

using client_internal::Derivation;

Source Derive(Derivation derivation) {
  return Derived{std::make_shared<const Derivation>(std::move(derivation))};
}

}  // namespace

Source Viewed(Source source, std::vector<View> views) {
  return Derive({std::move(views), {std::move(source)}});
}

Source Concatenated(std::vector<Source> parts, int64_t axis) {
  return Derive({Derivation::Join{axis}, std::move(parts)});
}

Source Elementwise(std::string function, std::vector<Source> inputs, std::optional<DType> dtype) {
  return Derive({Derivation::Function{std::move(function), dtype}, std::move(inputs)});
}

Source Constant(const Scalar& value) { return Derive({value}); }

}  // namespace tenfold
