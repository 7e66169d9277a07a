// Splits a kernel's work into parts, and runs them on XLA's own threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "kernels.h"
#include "operands.h"
#include "scratch.h"

namespace tsallis {

// In multiply-adds of a dense product: an entry of a sparse row, a logit, and another part's sum.
constexpr Index kEntryCost = 32, kLogitCost = 64, kTermCost = 32;

// The split depends on the work alone, never on the threads, so neither does any sum's order.
inline Index count_parts(Index multiply_adds, Index units) {
  constexpr Index kWorthAThread = 1 << 21, kMaxParts = 64;
  return std::max<Index>(1, std::min({multiply_adds / kWorthAThread, kMaxParts, units}));
}

// The caller takes parts too, and waits only for those that a helper has begun. So a busy pool
// cannot deadlock it, and a helper that starts late finds nothing and never touches `body`.
template <class Body>
void for_each_part(ffi::ThreadPool& pool, Index parts, const Body& body) {
  if (parts == 1) return body(0);
  struct Progress {
    std::atomic<Index> taken{0}, done{0};
  };
  auto progress = std::make_shared<Progress>();
  auto work = [progress, parts, &body] {
    for (Index part; (part = progress->taken++) < parts; ++progress->done) body(part);
  };
  for (Index i = 1; i < std::min(parts, pool.num_threads()); ++i) pool.Schedule([work] { work(); });
  work();
  while (progress->done < parts) std::this_thread::yield();
}

// Calls body(part, begin, end) on equal ranges of `units`.
template <class Body>
void for_each_range(ffi::ThreadPool& pool, Index parts, Index units, Body body) {
  for_each_part(pool, parts,
                [&](Index part) { body(part, units * part / parts, units * (part + 1) / parts); });
}

// Has body(sums, begin, end) add up each range apart, then adds the ranges in order.
template <class Body>
void sum_ranges(ffi::ThreadPool& pool, Index parts, Index units, Output total, Body body) {
  const Index size = total->element_count();
  std::vector<Scratch> sums(parts, Scratch(0));
  for_each_range(pool, parts, units, [&](Index part, Index begin, Index end) {
    sums[part] = Scratch(size);  // Zeroed by the thread that fills it, so it starts in its cache.
    body(sums[part].data(), begin, end);
  });
  float* result = total->typed_data();
  const Index slices = count_parts(parts * size * kTermCost, size);
  for_each_range(pool, slices, size, [&](Index, Index begin, Index end) {
    std::copy(sums[0].data() + begin, sums[0].data() + end, result + begin);
    for (Index part = 1; part < parts; ++part) {
      const float* terms = sums[part].data();
      for (Index i = begin; i < end; ++i) result[i] += terms[i];
    }
  });
}

// The first row of a part, where a row costs its entries and `row_cost` more. Parts cost alike, so
// that hubs do not fall to one thread.
inline Index first_row(const std::int32_t* starts, Index rows, Index row_cost, Index part,
                       Index parts) {
  const Index cost_before = (starts[rows] + row_cost * rows) * part / parts;
  const auto is_before = [&](const std::int32_t& start) {
    return start + row_cost * (&start - starts) < cost_before;
  };
  return std::partition_point(starts, starts + rows, is_before) - starts;
}

// Calls body(begin, end) on ranges of a sparse matrix's rows, for a product that is `width` wide.
template <class Body>
void for_each_row_range(ffi::ThreadPool& pool, Integers indptr, Index width, Body body) {
  const std::int32_t* starts = indptr.typed_data();
  const Index rows = indptr.element_count() - 1;
  // No sum depends on these parts, so a few become one for each thread, and none waits.
  Index parts = count_parts((starts[rows] + rows) * (kEntryCost + 2 * width), rows);
  if (const Index threads = pool.num_threads(); parts > threads && threads > 0) {
    parts += (threads - parts % threads) % threads;
  }
  for_each_part(pool, parts, [&](Index part) {
    body(first_row(starts, rows, 1, part, parts), first_row(starts, rows, 1, part + 1, parts));
  });
}

}  // namespace tsallis
