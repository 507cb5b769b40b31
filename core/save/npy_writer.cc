// A .npy file: a header, and then the elements in row-major order.
#include "tenfold/core/io/npy.h"
#include "tenfold/core/save/disk.h"
#include "tenfold/core/save/writer.h"

namespace tenfold::save {
namespace {

class NpyFileWriter final : public Writer {
 public:
  NpyFileWriter(const Encoding& encoding, const Draft& draft)
      : layout_(Layout::RowMajor(encoding.dtype, encoding.shape)),
        preamble_(NpyPreamble(encoding.dtype, encoding.shape,
                              LogicalTypeNamed(encoding.given_type).value_or(LogicalType()))),
        draft_(draft) {}

  absl::Status Begin() override { return WriteAt(draft_.contents(), 0, BytesOf(preamble_)); }

  absl::Status Put(size_t /*item*/, const graph::Box& box,
                   std::span<const std::byte> bytes) override {
    draft_.Touch();
    const int64_t size = SizeOf(layout_.dtype);
    // A run of the file takes in the axes that the box has whole, and one more.
    int64_t run = 1;
    for (size_t axis = box.shape.size(); axis-- > 0;) {
      run *= box.shape[axis];
      if (box.shape[axis] != layout_.shape[axis]) break;
    }
    for (int64_t first = 0; first * size < std::ssize(bytes); first += run) {
      int64_t at = 0;
      int64_t rest = first;
      for (size_t axis = box.shape.size(); axis-- > 0; rest /= box.shape[axis]) {
        at += (box.origin[axis] + rest % box.shape[axis]) * layout_.strides[axis];
      }
      TENFOLD_RETURN_IF_ERROR(WriteAt(draft_.contents(), std::ssize(preamble_) + at * size,
                                      bytes.subspan(first * size, run * size)));
    }
    return absl::OkStatus();
  }

 private:
  const Layout layout_;
  const std::string preamble_;
  const Draft& draft_;
};

}  // namespace

std::unique_ptr<Writer> NpyWriter(const Item& item, const Draft& draft) {
  return std::make_unique<NpyFileWriter>(item.encoding, draft);
}

}  // namespace tenfold::save
