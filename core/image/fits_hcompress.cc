// HCOMPRESS (R. White, 1992). A tile is stored as its H-transform, a two-dimensional Haar wavelet
// in integers, perhaps divided by a scale. The magnitudes of the coefficients come a bit plane at a
// time for each quadrant, each plane either as it is or as a quadtree, and then come their signs.
#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "tenfold/core/format/names.h"
#include "tenfold/core/image/bit_reader.h"
#include "tenfold/core/image/fits_codecs.h"

namespace tenfold::image {
namespace {

// Real coefficients have far fewer. With no more, the inverse transform cannot overflow.
constexpr int kMaxCoefficientBits = 58;

struct Area {
  int64_t rows = 0;
  int64_t columns = 0;

  // After being halved that often, rounding up.
  [[nodiscard]] Area Halved(int times) const {
    return {((rows - 1) >> times) + 1, ((columns - 1) >> times) + 1};
  }
  // How often it is halved to become one cell.
  [[nodiscard]] int levels() const {
    return std::bit_width(static_cast<uint64_t>(std::max<int64_t>({rows, columns, 1}) - 1));
  }
  [[nodiscard]] int64_t size() const { return rows * columns; }
};

// A quadtree's node says which of its 2 x 2 cells are set, in four bits with a fixed Huffman code.
uint8_t ReadNode(BitReader& bits) {
  const uint64_t word = bits.Peek();
  const auto take = [&](int length, uint64_t first, std::initializer_list<uint8_t> nodes) {
    bits.Skip(length);
    return nodes.begin()[(word >> (64 - length)) - first];
  };
  if (word >> 61 < 4) return take(3, 0, {1, 2, 4, 8});
  if (word >> 60 < 13) return take(4, 8, {3, 5, 10, 12, 15});
  if (word >> 59 < 31) return take(5, 26, {6, 7, 9, 11, 13});
  return take(6, 62, {0, 14});
}

// `nodes` cover the area that the cell is in.
int CellOf(const std::vector<uint8_t>& nodes, const Area& area, int64_t row, int64_t column) {
  const int node = nodes[row / 2 * ((area.columns + 1) / 2) + column / 2];
  return node >> (3 - 2 * (row & 1) - (column & 1)) & 1;
}

// The lowest nodes of one bit plane. False if it is malformed.
bool ReadBitPlane(BitReader& bits, const Area& area, std::vector<uint8_t>& nodes) {
  const uint32_t form = bits.Read(4);
  if (form == 0) {
    nodes.resize(area.Halved(1).size());
    for (uint8_t& node : nodes) node = static_cast<uint8_t>(bits.Read(4));
    return true;
  }
  nodes = {ReadNode(bits)};
  std::vector<uint8_t> finer;
  for (int level = area.levels() - 1; level > 0; --level) {
    const Area cells = area.Halved(level);
    finer.resize(cells.size());
    // Each cell that is set has a node of its own, and the last comes first.
    for (int64_t row = cells.rows; row-- > 0;) {
      for (int64_t column = cells.columns; column-- > 0;) {
        finer[row * cells.columns + column] =
            CellOf(nodes, cells, row, column) != 0 ? ReadNode(bits) : 0;
      }
    }
    nodes.swap(finer);
  }
  return form == 15;
}

bool ReadQuadrant(BitReader& bits, int planes, const Area& area, int64_t stride,
                  std::span<int64_t> coefficients, int64_t corner) {
  std::vector<uint8_t> nodes;
  for (int plane = planes; plane-- > 0;) {
    if (!ReadBitPlane(bits, area, nodes) || bits.has_overrun()) return false;
    for (int64_t row = 0; row < area.rows; ++row) {
      for (int64_t column = 0; column < area.columns; ++column) {
        coefficients[corner + row * stride + column] |= int64_t{CellOf(nodes, area, row, column)}
                                                        << plane;
      }
    }
  }
  return true;
}

bool ReadCoefficients(BitReader& bits, const Area& tile, const std::array<int, 3>& planes,
                      std::span<int64_t> coefficients) {
  const Area first = tile.Halved(1);
  for (const int down : {0, 1}) {
    for (const int across : {0, 1}) {
      const Area area{down == 0 ? first.rows : tile.rows / 2,
                      across == 0 ? first.columns : tile.columns / 2};
      const int64_t corner = down * first.rows * tile.columns + across * first.columns;
      if (!ReadQuadrant(bits, planes[down + across], area, tile.columns, coefficients, corner)) {
        return false;
      }
    }
  }
  if (bits.Read(4) != 0) return false;
  bits.SkipToByte();
  for (int64_t& coefficient : coefficients) {
    if (coefficient != 0 && bits.Read(1) != 0) coefficient = -coefficient;
  }
  return !bits.has_overrun();
}

// To the nearest multiple of `unit`, a power of two, with ties away from zero.
int64_t RoundedTo(int64_t value, int64_t unit) {
  return (value + (value >= 0 ? unit / 2 : (unit - 1) / 2)) & -unit;
}

int64_t TowardZero(int64_t value, int64_t by) { return value >= 0 ? value - by : value + by; }

// One level of the inverse transform. The corner of `values` holds four quadrants: the sums of
// blocks of 2 x 2, and their differences across, down and both ways. They become those blocks. The
// forward transform dropped the lowest bits of each, which the parity of the others gives back.
void ExpandLevel(int level, const Area& tile, std::vector<int64_t>& values,
                 std::vector<int64_t>& blocks) {
  const Area area = tile.Halved(level);
  const Area half = area.Halved(1);
  const int64_t unit = int64_t{1} << level;
  const int shift = level == 0 ? 2 : 1;
  const auto at = [&](int64_t row, int64_t column) { return values[row * tile.columns + column]; };
  blocks.resize(area.size());
  for (int64_t row = 0; row < half.rows; ++row) {
    const bool has_below = 2 * row + 1 < area.rows;
    for (int64_t column = 0; column < half.columns; ++column) {
      const bool has_right = 2 * column + 1 < area.columns;
      const int64_t both =
          has_below && has_right ? RoundedTo(at(half.rows + row, half.columns + column), unit) : 0;
      const int64_t low = both & unit;
      const int64_t down =
          has_below ? TowardZero(RoundedTo(at(half.rows + row, column), 2 * unit), low) : 0;
      const int64_t across =
          has_right ? TowardZero(RoundedTo(at(row, half.columns + column), 2 * unit), low) : 0;
      const int64_t next = (both ^ down ^ across) & (2 * unit);
      int64_t sum = at(row, column);
      sum += sum >= 0 || low != 0 ? low - next : next;

      int64_t* block = &blocks[2 * row * area.columns + 2 * column];
      block[0] = (sum - down - across + both) >> shift;
      if (has_right) block[1] = (sum - down + across - both) >> shift;
      if (has_below) block[area.columns] = (sum + down - across - both) >> shift;
      if (has_below && has_right) block[area.columns + 1] = (sum + down + across + both) >> shift;
    }
  }
  for (int64_t row = 0; row < area.rows; ++row) {
    std::copy_n(&blocks[row * area.columns], area.columns, &values[row * tile.columns]);
  }
}

}  // namespace

absl::Status ExpandHcompress(std::span<const std::byte> in, bool smooths, std::span<int32_t> out) {
  absl::Status malformed = BadStream("HCOMPRESS");
  BitReader bits(in);
  if (bits.Read(16) != 0xdd99) return malformed;
  const Area tile{static_cast<int32_t>(bits.Read(32)), static_cast<int32_t>(bits.Read(32))};
  const int64_t scale = std::max(static_cast<int32_t>(bits.Read(32)), 1);
  const uint64_t high = bits.Read(32);
  const auto sum = static_cast<int64_t>(high << 32 | bits.Read(32));
  std::array<int, 3> planes{};
  for (int& count : planes) count = static_cast<int>(bits.Read(8));
  const int room = kMaxCoefficientBits - static_cast<int>(std::bit_width<uint64_t>(scale));
  if (tile.rows < 1 || tile.size() != std::ssize(out) || std::ranges::max(planes) > room ||
      sum > int64_t{1} << room || sum < -(int64_t{1} << room)) {
    return malformed;
  }
  if (smooths && scale > 1) return format::Unsupported("HCOMPRESS with smoothing");

  std::vector<int64_t> values(out.size());
  if (!ReadCoefficients(bits, tile, planes, values)) return malformed;
  values[0] = sum;
  for (int64_t& value : values) value *= scale;
  if (tile.levels() > 0) values[0] = RoundedTo(values[0], int64_t{2} << tile.levels());
  std::vector<int64_t> blocks;
  blocks.reserve(values.size());
  for (int level = tile.levels(); level-- > 0;) ExpandLevel(level, tile, values, blocks);
  std::ranges::transform(values, out.begin(), [](int64_t value) {
    return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
  });
  return absl::OkStatus();
}

}  // namespace tenfold::image
