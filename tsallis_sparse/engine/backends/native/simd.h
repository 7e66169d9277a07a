// Vectors as wide as the instruction set being compiled for.
//
// Everything here has internal linkage, and the kernels use no standard library templates:
// the linker could otherwise keep the AVX-512 copy of a function for every caller.
#pragma once

#include "kernels.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace tsallis {
namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * N)));
};
template <int N>
using Floats = typename VectorOf<float, N>::type;
using Vec = Floats<kLanes>;
using Ints = VectorOf<std::int32_t, kLanes>::type;

template <class V = Vec>
INLINE V load(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

// The first `count` lanes, or all if there are no more. The others are 0.
INLINE Vec load_first(const float* from, Index count) {
  if (count >= kLanes) return load(from);
  float values[kLanes] = {};
  for (Index lane = 0; lane < count; ++lane) values[lane] = from[lane];
  return load(values);
}

template <class V>
INLINE void store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

INLINE Index min(Index a, Index b) { return a < b ? a : b; }
INLINE Vec splat(float value) { return value - Vec{}; }

// Both keep a NaN in `value`, so that a diverged run shows in its loss.
INLINE Vec at_least(Vec value, Vec floor) { return value < floor ? floor : value; }
INLINE Vec at_most(Vec value, Vec ceiling) { return value > ceiling ? ceiling : value; }

// One instruction, where GCC makes two of at_least.
INLINE Vec relu(Vec value) {
#if defined(__AVX512F__)
  return _mm512_max_ps(Vec{}, value);
#elif defined(__AVX2__)
  return _mm256_max_ps(Vec{}, value);
#else
  return at_least(value, Vec{});
#endif
}

INLINE Index whole_vectors(Index width) { return (width + kLanes - 1) / kLanes * kLanes; }

// A bit for each lane that is not 0. NaN is not.
INLINE std::uint64_t nonzero_lanes(Vec value) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(value, Vec{}, _CMP_NEQ_UQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(_mm256_cmp_ps(value, Vec{}, _CMP_NEQ_UQ));
#else
  std::uint64_t bits = 0;
  UNROLL for (int lane = 0; lane < kLanes; ++lane) bits |= std::uint64_t{value[lane] != 0} << lane;
  return bits;
#endif
}

INLINE float sum_of_lanes(const float* from) {
  Floats<4> sum = load<Floats<4>>(from);
  UNROLL for (int lane = 4; lane < kLanes; lane += 4) sum += load<Floats<4>>(from + lane);
  return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

INLINE Ints lane_numbers() {
  Ints numbers;
  UNROLL for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

template <int N>
struct Constant {
  static constexpr int value = N;
};

// Calls body(Constant<n>), for 1 <= n <= Max, so that loops over n unroll into registers.
template <int Max, class Body>
INLINE void with_constant(Index n, Body body) {
  if constexpr (Max > 1) {
    if (n < Max) return with_constant<Max - 1>(n, body);
  }
  body(Constant<Max>{});
}

// Copies [rows, width] to [width, kBlock], and back. Short rows become vector shuffles.
constexpr int kMaxShuffled = 8;

template <class Copy>
INLINE void for_each_cell(Index rows, Index width, Copy copy) {
  if (width <= kMaxShuffled && rows == kBlock) {
    with_constant<kMaxShuffled>(width, [&](auto w) {
      INDEPENDENT for (Index row = 0; row < kBlock; ++row) {
        UNROLL for (int k = 0; k < w.value; ++k) copy(row * w.value + k, k * kBlock + row);
      }
    });
  } else {
    for (Index row = 0; row < rows; ++row) {
      for (Index k = 0; k < width; ++k) copy(row * width + k, k * kBlock + row);
    }
  }
}

void rows_to_block(const float* __restrict from, float* __restrict to, Index rows, Index width) {
  for_each_cell(rows, width, [=](Index by_row, Index in_block) { to[in_block] = from[by_row]; });
}

void block_to_rows(const float* __restrict from, float* __restrict to, Index rows, Index width) {
  for_each_cell(rows, width, [=](Index by_row, Index in_block) { to[by_row] = from[in_block]; });
}

}  // namespace
}  // namespace tsallis
