// Products that visit only the entries named in a row's bits. The other operand is copied to L1 a
// tile at a time, so that an entry costs little more than its own multiply-adds.
#pragma once

#include "dense.h"

namespace tsallis {
namespace {

using Bits = std::uint64_t;  // One for each of kBlock places.

constexpr int kTileVectors = kLanes < 8 ? 8 : 64 / kLanes;
constexpr Index kTileWidth = kTileVectors * kLanes;
constexpr float kSampledCost = 1.3f;  // Of an entry of `sampled_product`, over one of `add_skipping`.

// In vector multiply-adds, two to a cycle. An entry takes about six cycles a tile, however narrow.
INLINE bool skipping_pays(float active, Index units, Index width) {
  const Index tiles = (width + kTileWidth - 1) / kTileWidth;
  return 12 * active * tiles < kBlock * units * width / kLanes;
}

// Calls body(Constant<vectors>, first column, tile) on each [kBlock, kTileWidth] tile of b.
template <class Body>
INLINE void for_each_tile(Vectors b, Index width, Body body) {
  Vec tile[kBlock][kTileVectors];
  for (Index column = 0; column < width; column += kTileWidth) {
    with_constant<kTileVectors>((width - column) / kLanes, [&](auto count) {
      for (Index row = 0; row < kBlock; ++row) {
        const float* from = b.data + row * b.stride + column;
        UNROLL for (int v = 0; v < count.value; ++v) tile[row][v] = load(from + v * kLanes);
      }
      body(count, column, tile);
    });
  }
}

// c += a b for a [rows, kBlock], of which only the entries in `bits` are read.
void add_skipping(Scalars a, const Bits* bits, Vectors b, float* c, Index c_stride, Index rows,
                  Index width) {
  for_each_tile(b, width, [=](auto count, Index column, const auto* tile) {
    for (Index row = 0; row < rows; ++row) {
      // A row of the next tile, since a wide b comes from memory.
      for (Index i = 0; row < kBlock && i < kTileWidth; i += kLineFloats) {
        prefetch_ahead(b.data, row * b.stride + column + kTileWidth + i);
      }
      float* to = c + row * c_stride + column;
      const float* factors = a.data + row * a.row_stride;
      Vec sums[count.value];
      UNROLL for (int v = 0; v < count.value; ++v) sums[v] = load(to + v * kLanes);
      for (Bits left = bits[row]; left; left &= left - 1) {
        const Index place = __builtin_ctzll(left);
        const Vec factor = splat(factors[place * a.depth_stride]);
        UNROLL for (int v = 0; v < count.value; ++v) sums[v] += factor * tile[place][v];
      }
      UNROLL for (int v = 0; v < count.value; ++v) store(to + v * kLanes, sums[v]);
    }
  });
}

// c = a b^T, [kBlock, kBlock], at the entries in `bits`, and 0 elsewhere. `partial_sums` holds a
// vector for each entry, whose lanes are added only once.
void sampled_product(Vectors a, Vectors b, const Bits* bits, float* c, Index c_stride, Index width,
                     float* partial_sums) {
  for_each_tile(b, width, [=](auto count, Index column, const auto* tile) {
    float* sum = partial_sums;
    for (Index row = 0; row < kBlock; ++row) {
      Vec own[count.value];
      const float* from = a.data + row * a.stride + column;
      UNROLL for (int v = 0; v < count.value; ++v) own[v] = load(from + v * kLanes);
      for (Bits left = bits[row]; left; left &= left - 1, sum += kLanes) {
        const Vec* other = tile[__builtin_ctzll(left)];
        Vec total = column ? load(sum) : Vec{};
        UNROLL for (int v = 0; v < count.value; ++v) total += own[v] * other[v];
        store(sum, total);
      }
    }
  });
  for (Index row = 0; row < kBlock; ++row, c += c_stride) {
    UNROLL for (Index place = 0; place < kBlock; place += kLanes) store(c + place, Vec{});
    for (Bits left = bits[row]; left; left &= left - 1, partial_sums += kLanes) {
      c[__builtin_ctzll(left)] = sum_of_lanes(partial_sums);
    }
  }
}

// Swaps the off-diagonal halves of ever smaller squares.
void transpose_bits(const Bits* from, Bits* to) {
  __builtin_memcpy(to, from, kBlock * sizeof(Bits));
  UNROLL for (int half = kBlock / 2; half; half /= 2) {
    const Bits low = ~Bits{} / ((Bits{1} << half) + 1);
    for (int first = 0; first < kBlock; first += 2 * half) {
      for (int row = first; row < first + half; ++row) {
        const Bits differing = (to[row] >> half ^ to[row + half]) & low;
        to[row] ^= differing << half;
        to[row + half] ^= differing;
      }
    }
  }
}

}  // namespace
}  // namespace tsallis
