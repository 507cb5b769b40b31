#include "server/catalog/catalog.h"

#include <algorithm>
#include <vector>

#include "server/catalog/standard_handlers.h"

namespace tenfold::server {
namespace {

using enum MethodKind;

// clang-format off
constexpr Method kStandardMethods[] = {
    {"/grpc.health.v1.Health/Check", "HealthCheck", kUnary, false, false, MakeHealthCheckHandler},
    {"/grpc.health.v1.Health/Watch", "HealthWatch", kWatch, false, false, MakeHealthWatchHandler},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "Reflection", kDialogue, false, true, MakeReflectionHandler},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", "Reflection", kDialogue, false, true, MakeReflectionHandler},
};
// clang-format on

}  // namespace

std::span<const Method> AllMethods() {
  static const auto* const all = [] {
    auto* methods = new std::vector(TenfoldMethods().begin(), TenfoldMethods().end());
    methods->insert(methods->end(), std::begin(kStandardMethods), std::end(kStandardMethods));
    return methods;
  }();
  return *all;
}

const Method* FindMethod(std::string_view path) {
  const std::span<const Method> all = AllMethods();
  const auto found = std::ranges::find(all, path, &Method::path);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace tenfold::server
