#include "server/methods/method.h"

#include "server/methods/handlers.h"
#include "tenfold/core/engine/stream.h"

namespace tenfold::server {
namespace {

using enum MethodKind;

static_assert(kStreamWindowBytes == BlockStream::kWindowBytes);

// clang-format off
constexpr Method kMethods[] = {
    // path, name, kind, takes tensors, needs credentials, handler
    {"/tenfold.v1.TenfoldService/Reduce", "Reduce", kUnary, true, true, MakeReduceHandler},
    {"/tenfold.v1.TenfoldService/ReduceStream", "ReduceStream", kUpload, true, true, MakeReduceStreamHandler},
    {"/tenfold.v1.TenfoldService/Merge", "Merge", kUpload, true, true, MakeMergeHandler},
    {"/tenfold.v1.TenfoldService/Jvp", "Jvp", kUnary, true, true, MakeJvpHandler},
    {"/tenfold.v1.TenfoldService/Vjp", "Vjp", kUnary, true, true, MakeVjpHandler},
    {"/tenfold.v1.TenfoldService/Put", "Put", kUpload, true, true, MakePutHandler},
    {"/tenfold.v1.TenfoldService/Stat", "Stat", kUnary, false, true, MakeStatHandler},
    {"/tenfold.v1.TenfoldService/Delete", "Delete", kUnary, false, true, MakeDeleteHandler},
    {"/tenfold.v1.TenfoldService/Describe", "Describe", kUnary, false, true, MakeDescribeHandler},
    {"/tenfold.v1.TenfoldService/InferShapes", "InferShapes", kUnary, false, true, MakeInferShapesHandler},
};
// clang-format on

}  // namespace

std::span<const Method> TenfoldMethods() { return kMethods; }

}  // namespace tenfold::server
