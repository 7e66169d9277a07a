// The Tsallis loss and its gradients in one pass, by the formulas of losses.py.
#pragma once

#include "prefetch.h"
#include "simd.h"

namespace tsallis {
namespace {

constexpr float kMaxExponent = 30.0f, kSeriesRadius = 0.5f;
constexpr float kLn2 = 0.69314718056f;

// Coefficients from the highest power down.
template <int N>
INLINE Vec polynomial(Vec x, const float (&coefficients)[N]) {
  Vec value = splat(coefficients[0]);
  UNROLL for (int i = 1; i < N; ++i) value = value * x + coefficients[i];
  return value;
}

// e^x = 2^n e^r for x < 88, with |r| <= ln(2) / 2. Below -87 it is 0.
INLINE Vec vector_exp(Vec x) {
  constexpr float kRounder = 3 << 22;  // Adding it leaves the nearest integer in the low bits.
  const Vec bounded = at_least(x, splat(-87.0f));
  const Vec rounded = bounded * (1 / kLn2) + kRounder, n = rounded - kRounder;
  // ln(2) in two parts, the first so short that its product with n is exact.
  const Vec r = bounded - n * (355.0f / 512) - n * float(0.6931471805599453 - 355.0 / 512);
  const Vec series =
      polynomial(r, {1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f});
  return x < -87.0f ? Vec{} : series * Vec(((Ints(rounded) + 127) & 255) << 23);
}

// log(2^n m) = n ln(2) + 2 artanh((m - 1) / (m + 1)) for x >= 1, with m within sqrt(2) of 1.
INLINE Vec vector_log(Vec x) {
  const Ints n = (Ints(x * 1.41421356f) >> 23 & 255) - 127;
  const Vec m = x * Vec(((127 - n) & 255) << 23), s = (m - 1) / (m + 1);
  const Vec series = polynomial(s * s, {2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2.f});
  return __builtin_convertvector(n, Vec) * kLn2 + s * series;
}

struct Softmax {
  Vec log_p, total;  // Of the label, and of the odds.
};

// One vector of rows, whose logits at stride kBlock are replaced by their odds.
INLINE Softmax softmax_lanes(Index classes, float* logits, Ints labels) {
  Vec top = load(logits), total = {}, picked = {};
  for (int k = 1; k < classes; ++k) top = at_least(load(logits + k * kBlock), top);
  for (int k = 0; k < classes; ++k) {
    const Vec shifted = load(logits + k * kBlock) - top, odds = vector_exp(shifted);
    picked = labels == k ? shifted : picked;
    total += odds;
    store(logits + k * kBlock, odds);
  }
  return {picked - vector_log(total), total};
}

// Adds the labelled rows' losses and their derivatives in q. Returns p^(1 - q).
INLINE Vec tsallis_lanes(float q, Vec log_p, Ints labels, Vec& loss, Vec& q_gradient) {
  const Vec u = (1 - q) * log_p;
  const Vec capped = at_most(u, splat(kMaxExponent)), power = vector_exp(capped);
  const Vec series = polynomial(
      u, {1.f / 45360, 1.f / 5760, 1.f / 840, 1.f / 144, 1.f / 30, 1.f / 8, 1.f / 3, 1.f / 2});
  const Ints small = u * u < kSeriesRadius * kSeriesRadius;
  const Vec inverse = 1 / u;
  const Vec ratio = small ? power - u * series : (power * (1 + (u - capped)) - 1) * inverse;
  const Vec slope = small ? series : (power - ratio) * inverse;
  loss += labels < 0 ? Vec{} : -log_p * ratio;
  q_gradient += labels < 0 ? Vec{} : log_p * log_p * slope;
  return power;
}

// Replaces the odds by `weight` times cross-entropy's gradient.
INLINE void pull_lanes(Index classes, float* odds, Ints labels, Vec weight, Vec total) {
  const Vec per_odds = weight / total;
  for (int k = 0; k < classes; ++k) {
    const Vec pull = load(odds + k * kBlock) * per_odds;
    store(odds + k * kBlock, labels == k ? pull - weight : pull);
  }
}

// Not inlined, so that its products are rounded as XLA's are, and not fused into a later sum.
__attribute__((noinline)) void scale_block(float* __restrict block, const float* __restrict scale,
                                           Index rows, Index width) {
  for (Index k = 0; k < width; ++k) {
    for (Index row = 0; row < rows; ++row) block[k * kBlock + row] *= scale[row];
  }
}

void tsallis_loss(const Loss& p, double* sums, float* scratch, Index begin, Index end) {
  for (Index first = begin; first < end; first += kBlock) {
    const Index rows = min(kBlock, end - first);
    prefetch_beyond(p.z + first * p.classes, rows * p.classes);
    prefetch_beyond(p.gradient + first * p.classes, rows * p.classes);
    prefetch_beyond(p.scale + first, rows);
    std::int32_t labels[kBlock];
    for (Index row = 0; row < kBlock; ++row) labels[row] = row < rows ? p.labels[first + row] : -1;
    rows_to_block(p.z + first * p.classes, scratch, rows, p.classes);
    scale_block(scratch, p.scale + first, rows, p.classes);
    Vec loss = {}, q_gradient = {};
    float log_p[kBlock];
    for (Index row = 0; row < rows; row += kLanes) {
      const Ints own = load<Ints>(labels + row);
      const Softmax softmax = softmax_lanes(p.classes, scratch + row, own);
      const Vec power = tsallis_lanes(p.q, softmax.log_p, own, loss, q_gradient);
      pull_lanes(p.classes, scratch + row, own, power * (1.0f / p.rows), softmax.total);
      store(log_p + row, softmax.log_p);
    }
    for (Index row = 0; p.log_p && row < rows; ++row) p.log_p[first + row] = log_p[row];
    scale_block(scratch, p.scale + first, rows, p.classes);
    block_to_rows(scratch, p.gradient + first * p.classes, rows, p.classes);
    float totals[2] = {};
    for (int lane = 0; lane < kLanes; ++lane) totals[0] += loss[lane], totals[1] += q_gradient[lane];
    sums[0] += totals[0], sums[1] += totals[1];
  }
}

}  // namespace
}  // namespace tsallis
