// NetCDF-4 keeps each dimension as an HDF5 dimension scale: a dataset of that name, which the
// variables along it refer to, and which refers back to them. A dimension without a coordinate has
// an empty dataset whose NAME says so. Links and attributes keep the order of their creation.
#include "tenfold/core/format/hdf5_reader/compose.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "absl/strings/str_format.h"
#include "tenfold/core/format/hdf5_reader/metadata_image.h"

namespace tenfold::format::hdf5 {
namespace {

constexpr unsigned kInCreationOrder = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;

hid_t StoredTypeOf(DType dtype) {
  const auto pick = [&](hid_t one, hid_t two, hid_t four, hid_t eight) {
    const int64_t size = SizeOf(dtype);
    return size == 1 ? one : size == 2 ? two : size == 4 ? four : eight;
  };
  if (IsFloat(dtype)) return dtype == DType::kFloat32 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE;
  return KindOf(dtype) == DTypeKind::kSigned
             ? pick(H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE)
             : pick(H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE);
}

Id VectorSpace(hsize_t count) {
  return Id(count == 0 ? H5Screate(H5S_NULL) : H5Screate_simple(1, &count, nullptr));
}

std::vector<const char*> PointersTo(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

// CF wants these attributes to have their variable's type.
constexpr auto kValueAttributes = std::to_array<std::string_view>(
    {"missing_value", "valid_min", "valid_max", "valid_range", "flag_values", "flag_masks"});

// The items end to end, if each is exactly an element. Floats beside integers stay floats, which
// tells that they are in unpacked units.
std::optional<std::vector<std::byte>> AsElements(const Json& items, DType dtype) {
  std::vector<std::byte> bytes;
  for (const Json& item : items) {
    const bool fits = IsFloat(dtype) ? item.is_number() : item.is_number_integer();
    const std::optional<Scalar> number = fits ? NumberOf(item) : std::nullopt;
    if (!number) return std::nullopt;
    const std::optional<Element> element = ToElement(*number, dtype);
    if (!element) return std::nullopt;
    if (!IsNan(*number) && CompareReal(*number, LoadScalar(dtype, element->data())) != 0)
      return std::nullopt;
    bytes.insert(bytes.end(), element->begin(), element->begin() + SizeOf(dtype));
  }
  return bytes;
}

// A call that is given the result of a failed one fails too, so each is only noted.
class Composer {
 public:
  explicit Composer(const Blueprint& blueprint)
      : blueprint_(blueprint),
        scales_(blueprint.dimensions.size()),
        users_(blueprint.dimensions.size()) {}

  absl::Status Run() {
    Note(H5Tset_size(string_type_, H5T_VARIABLE));
    Note(H5Tset_cset(string_type_, H5T_CSET_UTF8));
    const Id creation(H5Pcreate(H5P_FILE_CREATE));
    Note(H5Pset_link_creation_order(creation, kInCreationOrder));
    Note(H5Pset_attr_creation_order(creation, kInCreationOrder));
    Note(H5Pset_obj_track_times(creation, false));
    file_ = CreateImage(creation, blueprint_.chunks_end);
    for (const Blueprint::Variable& variable : blueprint_.variables) AddDataset(variable);
    for (size_t dimension = 0; dimension < scales_.size(); ++dimension) AddScale(dimension);
    for (const Blueprint::Variable& variable : blueprint_.variables) Describe(variable);
    for (size_t dimension = 0; dimension < scales_.size(); ++dimension) ListUsers(dimension);
    subject_ = "/";
    AddCharacters(file_, "_NCProperties", "version=2,tenfold=" TENFOLD_VERSION);
    AddAttributes(file_, blueprint_.attrs);
    Note(H5Fflush(file_, H5F_SCOPE_GLOBAL));
    file_ = {};
    return status_;
  }

 private:
  struct User {
    hobj_ref_t dataset;
    int axis;
  };

  void Note(int64_t result) {
    if (result < 0)
      status_.Update(absl::InternalError("HDF5 cannot make the metadata of " + Quoted(subject_)));
  }

  Id Open(const std::string& name) {
    return Id(H5Dopen2(file_, (subject_ = name).c_str(), H5P_DEFAULT));
  }

  hobj_ref_t ReferenceTo(const std::string& name) {
    hobj_ref_t reference{};
    Note(H5Rcreate(&reference, file_, name.c_str(), H5R_OBJECT, -1));
    return reference;
  }

  [[nodiscard]] bool IsScale(const Blueprint::Variable& variable) const {
    return variable.dimensions.size() == 1 &&
           blueprint_.dimensions[variable.dimensions[0]].name == variable.name;
  }

  // To NetCDF, a dimension of extent 0 is an unlimited one, and that needs chunks.
  Id Create(const std::string& name, hid_t type, const Dims& shape, Dims chunk, hid_t creation) {
    subject_ = name;
    const std::vector<hsize_t> extents(shape.begin(), shape.end());
    std::vector<hsize_t> limits = extents;
    std::ranges::replace(limits, hsize_t{0}, H5S_UNLIMITED);
    if (chunk.empty() && limits != extents) chunk.assign(shape.size(), 1);
    const int rank = static_cast<int>(shape.size());
    if (!chunk.empty())
      Note(H5Pset_chunk(creation, rank, std::vector<hsize_t>(chunk.begin(), chunk.end()).data()));
    Note(H5Pset_attr_creation_order(creation, kInCreationOrder));
    Note(H5Pset_obj_track_times(creation, false));
    const Id space(H5Screate_simple(rank, extents.data(), limits.data()));
    const Id link(H5Pcreate(H5P_LINK_CREATE));
    Note(H5Pset_char_encoding(link, H5T_CSET_UTF8));
    Id dataset(H5Dcreate2(file_, name.c_str(), type, space, link, creation, H5P_DEFAULT));
    Note(dataset);
    return dataset;
  }

  void AddDataset(const Blueprint::Variable& variable) {
    Dims shape;
    for (const int dimension : variable.dimensions)
      shape.push_back(blueprint_.dimensions[dimension].extent);
    const hid_t type = variable.is_text ? string_type_ : StoredTypeOf(variable.dtype);
    const Id creation(H5Pcreate(H5P_DATASET_CREATE));
    if (!variable.fill.empty()) Note(H5Pset_fill_value(creation, type, variable.fill.data()));
    if (variable.is_shuffled) Note(H5Pset_shuffle(creation));
    if (variable.filter != 0)
      Note(H5Pset_filter(creation, variable.filter, H5Z_FLAG_OPTIONAL, 1, &variable.level));
    const Id dataset = Create(variable.name, type, shape, variable.chunk_shape, creation);
    const auto write = [&](const void* all) {
      Note(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, all));
    };
    if (!variable.texts.empty()) write(static_cast<const void*>(PointersTo(variable.texts).data()));
    if (!variable.scalar.empty()) write(variable.scalar.data());

    std::vector<hsize_t> first(shape.size());
    for (size_t at = 0; at < variable.places.size() && status_.ok(); at += sizeof(ChunkPlace)) {
      ChunkPlace place;
      std::memcpy(static_cast<void*>(&place), &variable.places[at], sizeof(place));
      if (place.length > 0) Note(IndexChunk(dataset, first.data(), place) ? 0 : -1);
      for (size_t axis = shape.size(); axis-- > 0; first[axis] = 0) {
        first[axis] += variable.chunk_shape[axis];
        if (std::cmp_less(first[axis], shape[axis])) break;
      }
    }
  }

  void AddScale(size_t dimension) {
    const auto& [name, extent] = blueprint_.dimensions[dimension];
    const bool has_variable = H5Lexists(file_, name.c_str(), H5P_DEFAULT) > 0;
    const Id scale = has_variable ? Open(name)
                                  : Create(name, H5T_IEEE_F32BE, {extent}, {},
                                           Id(H5Pcreate(H5P_DATASET_CREATE)));
    const std::string label =
        has_variable
            ? name
            : absl::StrFormat("This is a netCDF dimension but not a netCDF variable.%10d", extent);
    AddCharacters(scale, "CLASS", std::string("DIMENSION_SCALE") + '\0');
    AddCharacters(scale, "NAME", label + '\0');
    const int number = static_cast<int>(dimension);
    AddAttribute(scale, "_Netcdf4Dimid", H5T_NATIVE_INT, Id(H5Screate(H5S_SCALAR)), &number);
    scales_[dimension] = ReferenceTo(name);
  }

  void Describe(const Blueprint::Variable& variable) {
    const Id dataset = Open(variable.name);
    const std::vector<int>& dimensions = variable.dimensions;
    if (!dimensions.empty()) {
      AddAttribute(dataset, "_Netcdf4Coordinates", H5T_NATIVE_INT, VectorSpace(dimensions.size()),
                   dimensions.data());
    }
    if (!dimensions.empty() && !IsScale(variable)) {
      std::vector<hvl_t> lists;
      for (const int dimension : dimensions) {
        users_[dimension].push_back({ReferenceTo(variable.name), static_cast<int>(lists.size())});
        lists.push_back({1, &scales_[dimension]});
      }
      AddAttribute(dataset, "DIMENSION_LIST", Id(H5Tvlen_create(H5T_STD_REF_OBJ)),
                   VectorSpace(lists.size()), lists.data());
    }
    if (!variable.fill.empty()) {
      AddAttribute(dataset, "_FillValue", StoredTypeOf(variable.dtype), VectorSpace(1),
                   variable.fill.data());
    }
    AddAttributes(dataset, variable.attrs,
                  variable.is_text ? std::nullopt : std::optional(variable.dtype));
  }

  void ListUsers(size_t dimension) {
    const std::vector<User>& users = users_[dimension];
    if (users.empty()) return;
    const Id type(H5Tcreate(H5T_COMPOUND, sizeof(User)));
    Note(H5Tinsert(type, "dataset", offsetof(User, dataset), H5T_STD_REF_OBJ));
    Note(H5Tinsert(type, "dimension", offsetof(User, axis), H5T_NATIVE_INT));
    AddAttribute(Open(blueprint_.dimensions[dimension].name), "REFERENCE_LIST", type,
                 VectorSpace(users.size()), users.data());
  }

  // `values` may be null if there are none.
  void AddAttribute(hid_t object, const std::string& name, hid_t type, hid_t space,
                    const void* values) {
    const Id attribute(H5Acreate2(object, name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT));
    Note(attribute);
    if (H5Sget_simple_extent_npoints(space) > 0) Note(H5Awrite(attribute, type, values));
  }

  void AddCharacters(hid_t object, const std::string& name, const std::string& text) {
    const Id type(H5Tcopy(H5T_C_S1));
    Note(H5Tset_size(type, std::max<size_t>(text.size(), 1)));
    AddAttribute(object, name, type, Id(H5Screate(H5S_SCALAR)), text.c_str());
  }

  template <typename Item>
  void AddNumbers(hid_t object, const std::string& name, const Json& items) {
    std::vector<Item> numbers;
    for (const Json& item : items)
      numbers.push_back(item.is_boolean() ? item.get<bool>() : item.get<Item>());
    AddAttribute(object, name, StoredTypeOf(DTypeOf<Item>()), VectorSpace(numbers.size()),
                 numbers.data());
  }

  // NetCDF has text, and vectors of strings or of one type of number. Anything else is kept as
  // JSON. `dtype` is that of a variable of numbers.
  void AddAttributes(hid_t object, const Json& attrs, std::optional<DType> dtype = std::nullopt) {
    for (const auto& entry : attrs.items()) {
      const std::string& name = entry.key();
      const Json& value = entry.value();
      const Json items = value.is_array() ? value : Json::array({value});
      const auto all = [&](auto test) { return std::all_of(items.begin(), items.end(), test); };
      const auto is_ascii = [](char letter) { return static_cast<unsigned char>(letter) < 0x80; };
      if (dtype && std::ranges::count(kValueAttributes, name) > 0) {
        if (const auto elements = AsElements(items, *dtype)) {
          AddAttribute(object, name, StoredTypeOf(*dtype), VectorSpace(items.size()),
                       elements->data());
          continue;
        }
      }
      if (all([](const Json& item) { return item.is_boolean(); })) {
        AddNumbers<int8_t>(object, name, items);
      } else if (all([](const Json& item) {
                   return item.is_number_unsigned() ? std::in_range<int64_t>(item.get<uint64_t>())
                                                    : item.is_number_integer();
                 })) {
        AddNumbers<int64_t>(object, name, items);
      } else if (all([](const Json& item) { return item.is_number_unsigned(); })) {
        AddNumbers<uint64_t>(object, name, items);
      } else if (all([](const Json& item) { return item.is_number(); })) {
        AddNumbers<double>(object, name, items);
      } else if (value.is_string() && std::ranges::all_of(TextOf(value), is_ascii)) {
        AddCharacters(object, name, TextOf(value));
      } else {
        const bool are_texts = all([](const Json& item) { return item.is_string(); });
        const auto texts =
            are_texts ? items.get<std::vector<std::string>>() : std::vector{DumpJson(value)};
        AddAttribute(object, name, string_type_, VectorSpace(texts.size()),
                     static_cast<const void*>(PointersTo(texts).data()));
      }
    }
  }

  const Blueprint& blueprint_;
  const Id string_type_{H5Tcopy(H5T_C_S1)};
  Id file_;
  std::vector<hobj_ref_t> scales_;        // For each dimension.
  std::vector<std::vector<User>> users_;  // The same.
  std::string subject_ = "/";             // What an error is about.
  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::string> Compose(const Blueprint& blueprint) {
  TENFOLD_RETURN_IF_ERROR(Composer(blueprint).Run());
  return TakeImage();
}

}  // namespace tenfold::format::hdf5
