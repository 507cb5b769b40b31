#include "tenfold/core/format/hdf5_reader/metadata_image.h"

#include <cstring>

#include "tenfold/core/format/hdf5_blueprint.h"

namespace tenfold::format::hdf5 {
namespace {

constexpr haddr_t kGapStart = kHeadBytes;

struct Image {
  // Null if the range touches the gap.
  char* At(haddr_t offset, size_t length) {
    if (offset + length > kGapStart && offset < gap_end) return nullptr;
    if (offset >= gap_end) offset -= gap_end - kGapStart;
    if (bytes.size() < offset + length) bytes.resize(offset + length);
    return bytes.data() + offset;
  }

  std::string bytes;
  haddr_t gap_end = kGapStart;
  haddr_t end = 0;                       // Of all that has been allotted.
  const ChunkPlace* indexing = nullptr;  // A write from this only checks where it would go.
} image;

H5FD_class_t ImageDriver() {
  H5FD_class_t driver{};
#if H5_VERSION_GE(1, 14, 0)
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 511;  // From the range that is left for private use.
#endif
  driver.name = "tenfold-image";
  driver.maxaddr = INT64_MAX;
  driver.fc_degree = H5F_CLOSE_STRONG;
  driver.open = [](const char*, unsigned, hid_t, haddr_t) { return new H5FD_t{}; };
  driver.close = [](H5FD_t* file) -> herr_t {
    delete file;
    return 0;
  };
  driver.get_eoa = [](const H5FD_t*, H5FD_mem_t) { return image.end; };
  driver.get_eof = driver.get_eoa;
  driver.set_eoa = [](H5FD_t*, H5FD_mem_t, haddr_t end) -> herr_t {
    image.end = end;
    return 0;
  };
  driver.alloc = [](H5FD_t*, H5FD_mem_t type, hid_t, hsize_t size) -> haddr_t {
    if (type == H5FD_MEM_DRAW && image.indexing != nullptr) return image.indexing->offset;
    return std::exchange(image.end, image.end + size);
  };
  driver.read = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t offset, size_t length, void* out) -> herr_t {
    const char* bytes = image.At(offset, length);
    if (bytes != nullptr) std::memcpy(out, bytes, length);
    return bytes != nullptr ? 0 : -1;
  };
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t offset, size_t length,
                    const void* in) -> herr_t {
    if (in == image.indexing) return offset == image.indexing->offset ? 0 : -1;
    char* bytes = image.At(offset, length);
    if (bytes != nullptr) std::memcpy(bytes, in, length);
    return bytes != nullptr ? 0 : -1;
  };
  return driver;
}

}  // namespace

Id CreateImage(hid_t creation, int64_t chunks_end) {
  image = {.gap_end = static_cast<haddr_t>(chunks_end)};
  const H5FD_class_t driver = ImageDriver();
  const Id access(H5Pcreate(H5P_FILE_ACCESS));
  // NetCDF-4 is defined on the format of HDF5 1.8.
  if (H5Pset_driver(access, H5FDregister(&driver), nullptr) < 0 ||
      H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18) < 0) {
    return {};
  }
  Id file(H5Fcreate(driver.name, H5F_ACC_TRUNC, creation, access));
  if (image.end > kGapStart) return {};
  image.end = image.gap_end;
  return file;
}

bool IndexChunk(hid_t dataset, const hsize_t* first_element, const ChunkPlace& place) {
  image.indexing = &place;
  const herr_t result =
      H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, first_element, place.length, &place);
  image.indexing = nullptr;
  return result >= 0;
}

std::string TakeImage() {
  image.bytes.resize(image.end - (image.gap_end - kGapStart));
  return std::move(image.bytes);
}

}  // namespace tenfold::format::hdf5
