// The sparse product in two passes, for narrow rows beyond the caches: propagation blocking
// (Beamer, Asanović and Patterson 2017). Each pass reads or writes at random only inside one block,
// and so no row waits for memory. A row gets its terms in the order of its columns, as in sparse.h.
#pragma once

#include "prefetch.h"
#include "simd.h"

#define BY_FOUR _Pragma("GCC unroll 4")

namespace tsallis {
namespace {

constexpr Index kTilesAhead = 2, kLinesAhead = 8, kDirectDistance = 48;

// A row of up to 8 floats, as one or two vectors. The second ends with the row, as in sparse.h.
template <int Lanes, int Count>
struct Row {
  static constexpr Index kSlot = Lanes * Count;  // What it takes in the stream.
  Floats<Lanes> parts[Count];

  static INLINE Row from(const float* row, Index width) {
    Row loaded;
    UNROLL for (int v = 0; v < Count; ++v) {
      loaded.parts[v] = load<Floats<Lanes>>(row + v * (width - Lanes));
    }
    return loaded;
  }

  template <bool Weighted>
  INLINE void add_to(float* row, Index width, const float* weight) const {
    Row sum = from(row, width);
    UNROLL for (int v = 0; v < Count; ++v) {
      sum.parts[v] += Weighted ? *weight * parts[v] : parts[v];
      store(row + v * (width - Lanes), sum.parts[v]);
    }
  }

  // Past the caches, which would first read the line, and then lose the block to make room for it.
  INLINE void stream_to(float* slot) const {
    UNROLL for (int v = 0; v < Count; ++v) {
#if defined(__AVX2__)
      if constexpr (Lanes == 4) _mm_stream_ps(slot + v * Lanes, parts[v]);
      if constexpr (Lanes == 4) continue;
#endif
      store(slot + v * Lanes, parts[v]);
    }
  }
};

// Calls body(Row, width), with the width a constant where the row is one vector.
template <class Body>
INLINE void with_row(Index width, Body body) {
  if (width == 1) return body(Row<1, 1>{}, 1);
  if (width == 2) return body(Row<2, 1>{}, 2);
  if (width == 3) return body(Row<2, 2>{}, 3);
  if (width == 4) return body(Row<4, 1>{}, 4);
  body(Row<4, 2>{}, width);
}

INLINE void prefetch_lines(const void* first, Index bytes) {
  for (Index at = 0; at < bytes; at += 64) {
    __builtin_prefetch(static_cast<const char*>(first) + at, 0, kIntoL2);
  }
}

// A tile is too short for the hardware to foresee, so its start is asked for in advance.
template <class T>
INLINE void prefetch_start(const T* values, const std::int32_t* starts, Index tile, Index each = 1) {
  const Index bytes = (starts[tile + 1] - starts[tile]) * each * sizeof(T);
  prefetch_lines(values + starts[tile] * each, min(bytes, kLinesAhead * 64));
}

void fill_stream(const Tiled& given, Index column_block) {
  const Tiled p = given;  // A copy, which no store can alias.
  with_row(p.width, [&](auto row, Index width) __attribute__((always_inline)) {
    using R = decltype(row);
    const float* x = p.x + p.column_bounds[column_block] * width;
    prefetch_lines(x, (p.column_bounds[column_block + 1] - p.column_bounds[column_block]) * width * 4);
    for (Index block = 0; block < p.row_blocks; ++block) {
      const Index tile = block * p.row_stride + column_block * p.column_stride;
      if (block + kTilesAhead < p.row_blocks) {
        prefetch_start(p.columns, p.starts, tile + kTilesAhead * p.row_stride);
      }
      const std::uint16_t* columns = p.columns + p.starts[tile];
      float* slots = p.stream + p.places[tile] * R::kSlot;
      const Index count = p.places[tile + 1] - p.places[tile];
      BY_FOUR for (Index i = 0; i < count; ++i) {
        R::from(x + columns[i] * width, width).stream_to(slots + i * R::kSlot);
      }
    }
  });
#if defined(__AVX2__)
  _mm_sfence();
#endif
}

template <bool Weighted>
void add_tiles(const Tiled p, Index row_block) {
  with_row(p.width, [&](auto row, Index width) __attribute__((always_inline)) {
    using R = decltype(row);
    float* y = p.y + p.row_bounds[row_block] * width;
    __builtin_memset(y, 0, (p.row_bounds[row_block + 1] - p.row_bounds[row_block]) * width * 4);
    for (Index block = 0; block < p.column_blocks; ++block) {
      const Index tile = row_block * p.row_stride + block * p.column_stride;
      if (block + kTilesAhead < p.column_blocks) {
        prefetch_start(p.rows, p.starts, tile + kTilesAhead * p.column_stride);
        prefetch_start(p.stream, p.places, tile + kTilesAhead * p.column_stride, R::kSlot);
        if (Weighted) prefetch_start(p.weights, p.starts, tile + kTilesAhead * p.column_stride);
      }
      const Index first = p.starts[tile], end = p.starts[tile + 1];
      const auto add = [&](Index entry, R term) __attribute__((always_inline)) {
        term.template add_to<Weighted>(y + p.rows[entry] * width, width,
                                       Weighted ? p.weights + entry : nullptr);
      };
      if (p.places[tile] < p.places[tile + 1]) {
        const float* slot = p.stream + p.places[tile] * R::kSlot;
        BY_FOUR for (Index entry = first; entry < end; ++entry, slot += R::kSlot) {
          add(entry, R::from(slot, R::kSlot));
        }
        continue;
      }
      const float* x = p.x + p.column_bounds[block] * width;
      BY_FOUR for (Index entry = first; entry < end; ++entry) {
        __builtin_prefetch(x + p.columns[min(entry + kDirectDistance, end - 1)] * width);
        add(entry, R::from(x + p.columns[entry] * width, width));
      }
    }
  });
}

void drain_stream(const Tiled& p, Index row_block) {
  (p.weights ? add_tiles<true> : add_tiles<false>)(p, row_block);
}

}  // namespace
}  // namespace tsallis
