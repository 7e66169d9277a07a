// Attention in one pass each way, with nothing stored for an entry. See Sparse.attend.
//
// Entry (i, j) has the share p = softmax_j(leaky_relu(a_i + b_j)), and l is that relu's slope. With
// g the gradient of y, and d_i = g_i . y_i, the gradients need only sums weighted by p and by p l:
//   x_j: sum_i p g_i
//   a_i: g_i . (sum_j p l x_j - y_i sum_j p l), whose second factor the forward pass keeps
//   b_j: x_j . sum_i p l g_i - sum_i p l d_i
#pragma once

#include "entries.h"
#include "loss.h"

namespace tsallis {
namespace {

constexpr Index kAttendAhead = 24;  // In entries.

// A lane for each of 4 heads, or one head in every lane: scalars would branch on a score's sign.
using Heads = Floats<4>;

template <int H>
INLINE Heads load_heads(const float* from) {
  return H == 1 ? *from - Heads{} : load<Heads>(from);
}

template <int H>
INLINE void store_heads(float* to, Heads heads) {
  __builtin_memcpy(to, &heads, H * sizeof(float));
}

INLINE Heads leaky(Heads score, float slope) { return score >= 0 ? score : slope * score; }

INLINE Heads exp_of(Heads x) {
  Vec wide;
  UNROLL for (int lane = 0; lane < kLanes; ++lane) wide[lane] = x[lane % 4];
  wide = vector_exp(wide);
  return load<Heads>(&wide);
}

// Some lanes of H heads, summed over a row's entries by p, and by p l.
template <int H, int Lanes>
struct Sums {
  Floats<Lanes> plain[H] = {}, sloped[H] = {};

  INLINE void add(Heads p, Heads pl, const float* x, Index width) {
    UNROLL for (int h = 0; h < H; ++h) {
      const auto term = load<Floats<Lanes>>(x + h * width);
      plain[h] += p[h] * term, sloped[h] += pl[h] * term;
    }
  }
};

// Calls body(Constant<lanes>, k) on pieces that make up a head's width, the widest first.
template <int Lanes = kLanes, class Body>
INLINE void for_each_piece(Index k, Index width, Body body) {
  for (; k + Lanes <= width; k += Lanes) body(Constant<Lanes>{}, k);
  if constexpr (Lanes > 1) for_each_piece<Lanes / 2>(k, width, body);
}

template <int H>
INLINE void prefetch_heads(const float* x, Index width) {
  UNROLL for (int h = 0; h < H; h += 2) prefetch_ahead(x, h * width);
}

template <int H>
void attend_by(const Attention p, Index begin, Index end) {
  const auto soon = [&](Index entry) { return p.indices[min(entry + kAttendAhead, p.entries - 1)]; };
  for (Index row = begin; row < end; ++row) {
    const Index first = p.indptr[row], stop = p.indptr[row + 1];
    for (Index head = 0; head < p.heads; head += H) {
      const Index own = row * p.heads + head;
      const auto a = load_heads<H>(p.row_scores + own);
      const auto score_of = [&](Index other) { return a + load_heads<H>(p.column_scores + other); };
      Heads largest = Heads{} - __builtin_inff();
      for (Index entry = first; entry < stop; ++entry) {
        prefetch_ahead(p.column_scores, soon(entry) * p.heads + head);
        const Heads score = leaky(score_of(p.indices[entry] * p.heads + head), p.slope);
        largest = score > largest ? score : largest;
      }
      store_heads<H>(p.largest + own, largest);
      for_each_piece(0, p.width, [&](auto lanes, Index k) {
        Sums<H, lanes.value> sums;
        Heads total = {}, sloped_total = {};
        for (Index entry = first; entry < stop; ++entry) {
          prefetch_heads<H>(p.x + (soon(entry) * p.heads + head) * p.width + k, p.width);
          const Index other = p.indices[entry] * p.heads + head;
          const Heads score = score_of(other), odds = exp_of(leaky(score, p.slope) - largest);
          const Heads sloped = score >= 0 ? odds : p.slope * odds;
          sums.add(odds, sloped, p.x + other * p.width + k, p.width);
          total += odds, sloped_total += sloped;
        }
        const Heads scale = first < stop ? 1 / total : Heads{};
        store_heads<H>(p.scale + own, scale);
        UNROLL for (int h = 0; h < H; ++h) {
          const auto y = sums.plain[h] * scale[h];
          const Index at = (own + h) * p.width + k;
          store(p.y + at, y);
          store(p.y_slope + at, (sums.sloped[h] - y * sloped_total[h]) * scale[h]);
        }
      });
    }
  }
}

void attend(const Attention& p, Index begin, Index end) {
  (p.heads % 4 ? attend_by<1> : attend_by<4>)(p, begin, end);
}

void attention_row_gradient(const Attention& p, const AttentionGradient& g, Index begin, Index end) {
  for (Index row = begin; row < end; ++row) {
    for (Index head = 0; head < p.heads; ++head) {
      const Index own = row * p.heads + head, at = own * p.width;
      float* packed = g.packed + 4 * row * p.heads + head;
      packed[0] = p.row_scores[own], packed[p.heads] = p.largest[own];
      packed[2 * p.heads] = p.scale[own];
      packed[3 * p.heads] = dot_from<kLanes>(0, Vec{}, g.y + at, p.y + at, p.width);
      g.row_scores[own] = dot_from<kLanes>(0, Vec{}, g.y + at, p.y_slope + at, p.width);
    }
  }
}

template <int H>
void column_gradient_by(const Attention p, const AttentionGradient g, Index begin, Index end) {
  for (Index column = begin; column < end; ++column) {
    for (Index head = 0; head < p.heads; head += H) {
      const Index own = column * p.heads + head;
      const auto b = load_heads<H>(p.column_scores + own);
      Heads dots = {}, sloped_d = {};
      for_each_piece(0, p.width, [&](auto lanes, Index k) {
        using Piece = Floats<lanes.value>;
        Sums<H, lanes.value> sums;
        sloped_d = Heads{};
        for (Index entry = p.indptr[column], stop = p.indptr[column + 1]; entry < stop; ++entry) {
          const Index soon = p.indices[min(entry + kAttendAhead, p.entries - 1)] * p.heads;
          prefetch_ahead(g.packed, 4 * soon + head);
          prefetch_heads<H>(g.y + (soon + head) * p.width + k, p.width);
          const Index other = p.indices[entry] * p.heads;
          const auto packed = [&](int i) {
            return load_heads<H>(g.packed + 4 * other + i * p.heads + head);
          };
          const Heads score = packed(0) + b;
          const Heads share = exp_of(leaky(score, p.slope) - packed(1)) * packed(2);
          const Heads sloped = score >= 0 ? share : p.slope * share;
          sums.add(share, sloped, g.y + (other + head) * p.width + k, p.width);
          sloped_d += sloped * packed(3);
        }
        UNROLL for (int h = 0; h < H; ++h) {
          const Index at = (own + h) * p.width + k;
          store(g.x + at, sums.plain[h]);
          dots[h] += dot_from<lanes.value>(0, sums.sloped[h] * load<Piece>(p.x + at), p.x, p.x, 0);
        }
      });
      store_heads<H>(g.column_scores + own, dots - sloped_d);
    }
  }
}

void attention_column_gradient(const Attention& p, const AttentionGradient& g, Index begin,
                               Index end) {
  (p.heads % 4 ? column_gradient_by<1> : column_gradient_by<4>)(p, g, begin, end);
}

}  // namespace
}  // namespace tsallis
