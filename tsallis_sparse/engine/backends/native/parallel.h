// Runs the parts of a kernel on XLA's own threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "kernels.h"
#include "xla/ffi/api/ffi.h"

namespace tsallis {

// The split depends on the work alone, never on the threads, so neither does any sum's order.
inline Index count_parts(Index multiply_adds, Index units) {
  constexpr Index kWorthAThread = 1 << 21, kMaxParts = 64;
  return std::max<Index>(1, std::min({multiply_adds / kWorthAThread, kMaxParts, units}));
}

// The caller takes parts too, and waits only for those that a helper has begun. So a busy pool
// cannot deadlock it, and a helper that starts late finds nothing and never touches `body`.
template <class Body>
void for_each_part(xla::ffi::ThreadPool& pool, Index parts, const Body& body) {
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

}  // namespace tsallis
