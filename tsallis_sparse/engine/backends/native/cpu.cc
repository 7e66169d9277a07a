// XLA's entry points on a CPU: each unpacks its operands, and runs a kernel on the parts.
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "balance.h"
#include "mean_loss.h"
#include "operands.h"
#include "parallel.h"
#include "scratch.h"

namespace tsallis {
namespace {

// TSALLIS_SPARSE_ISA names the widest instruction set to use.
const Kernels& best_kernels() {
#if defined(TSALLIS_X86)
  const char* limit = std::getenv("TSALLIS_SPARSE_ISA");
  const auto limited_to = [=](const Kernels& k) { return limit && !std::strcmp(limit, k.name); };
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi");
  if (limited_to(portable) || !has_avx2) return portable;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq");
  return has_avx512 && !limited_to(avx2) ? avx512 : avx2;
#else
  return portable;
#endif
}

const Kernels& kernels() {
  static const Kernels& chosen = best_kernels();
  return chosen;
}

ffi::Error spmm(ffi::ThreadPool pool, Integers indptr, Integers indices, Reals x,
                ffi::RemainingArgs weights, Output y) {
  const Spmm p = spmm_operands(indptr, indices, x, weights, y);
  RETURN_IF_FAILED(check_weights(p.entries, weights));
  ask_for_huge_pages(*y);
  for_each_row_range(pool, indptr, p.width,
                     [&](Index begin, Index end) { kernels().spmm(p, begin, end); });
  return ffi::Error::Success();
}

ffi::Error entry_dots(ffi::ThreadPool pool, Integers rows, Integers columns, Reals left,
                      Reals right, Output dots) {
  const EntryDots p{rows.typed_data(),  columns.typed_data(), left.typed_data(),
                    right.typed_data(), dots->typed_data(),   left.dimensions()[1]};
  const Index entries = rows.element_count();
  ask_for_huge_pages(*dots);
  for_each_range(pool, count_parts(entries * (kEntryCost + 2 * p.width), entries), entries,
                 [&](Index, Index begin, Index end) { kernels().entry_dots(p, begin, end); });
  return ffi::Error::Success();
}

Attention attention_operands(Integers indptr, Integers indices, Reals a, Reals b, Reals x, Reals y,
                             Reals y_slope, Reals largest, Reals scale, float slope) {
  const Index heads = a.dimensions()[1];
  return {indptr.typed_data(), indices.typed_data(), a.typed_data(), b.typed_data(),
          x.typed_data(), y.typed_data(), y_slope.typed_data(), largest.typed_data(),
          scale.typed_data(), indices.dimensions()[0], heads, x.dimensions()[1] / heads, slope};
}

ffi::Error attend(ffi::ThreadPool pool, Integers indptr, Integers indices, Reals a, Reals b, Reals x,
                  Output y, Output y_slope, Output largest, Output scale, float slope) {
  const Attention p =
      attention_operands(indptr, indices, a, b, x, *y, *y_slope, *largest, *scale, slope);
  for (const Reals result : {*y, *y_slope}) ask_for_huge_pages(result);
  for_each_row_range(pool, indptr, 2 * p.heads * p.width,
                     [&](Index begin, Index end) { kernels().attend(p, begin, end); });
  return ffi::Error::Success();
}

ffi::Error attend_gradient(ffi::ThreadPool pool, Integers indptr, Integers indices, Reals a, Reals b,
                           Reals x, Reals y, Reals y_slope, Reals largest, Reals scale,
                           Reals y_gradient, Output a_gradient, Output b_gradient,
                           Output x_gradient, Output packed, float slope) {
  const Attention p =
      attention_operands(indptr, indices, a, b, x, y, y_slope, largest, scale, slope);
  const AttentionGradient g{y_gradient.typed_data(), a_gradient->typed_data(),
                            b_gradient->typed_data(), x_gradient->typed_data(), packed->typed_data()};
  const Index rows = a.dimensions()[0], parts = count_parts(y.element_count() * kTermCost, rows);
  for (const Reals result : {*x_gradient, *packed}) ask_for_huge_pages(result);
  for_each_range(pool, parts, rows, [&](Index, Index begin, Index end) {
    kernels().attention_row_gradient(p, g, begin, end);
  });
  for_each_row_range(pool, indptr, 2 * p.heads * p.width, [&](Index begin, Index end) {
    kernels().attention_column_gradient(p, g, begin, end);
  });
  return ffi::Error::Success();
}

ffi::Error tiled_spmm(ffi::ThreadPool pool, Integers row_bounds, Integers column_bounds,
                      Integers starts, Integers places, Offsets rows, Offsets columns, Reals x,
                      ffi::RemainingArgs weights, Output y, Output stream, bool by_rows) {
  const Index row_blocks = row_bounds.element_count() - 1;
  const Index column_blocks = column_bounds.element_count() - 1;
  RETURN_IF_FAILED(check_weights(rows.element_count(), weights));
  const Tiled p{row_bounds.typed_data(), column_bounds.typed_data(),
                starts.typed_data(), places.typed_data(),
                rows.typed_data(), columns.typed_data(),
                optional_operand<float>(weights), x.typed_data(),
                y->typed_data(), stream->typed_data(),
                row_blocks, column_blocks,
                by_rows ? column_blocks : 1, by_rows ? 1 : row_blocks, x.dimensions()[1]};
  ask_for_huge_pages(*y);
  ask_for_huge_pages(*stream);
  for_each_part(pool, column_blocks, [&](Index block) { kernels().fill_stream(p, block); });
  for_each_part(pool, row_blocks, [&](Index block) { kernels().drain_stream(p, block); });
  return ffi::Error::Success();
}

Index forward_work(const Mlp& p) { return p.blocks * kBlock * p.hidden * (p.features + p.classes); }

ffi::Error mlp(ffi::ThreadPool pool, Reals x, Reals w1, Reals w2, ffi::RemainingArgs keep,
               Output z) {
  const Mlp p = mlp_operands(x, w1, *z, keep);
  RETURN_IF_FAILED(check_keep(p.hidden, p.blocks, keep));
  const Index parts = count_parts(forward_work(p), p.blocks);
  ask_for_huge_pages(*z);
  for_each_range(pool, parts, p.blocks, [&](Index, Index begin, Index end) {
    Scratch scratch((p.hidden + p.classes) * kBlock);
    kernels().mlp(p, w1.typed_data(), w2.typed_data(), z->typed_data(), scratch.data(), begin, end);
  });
  return ffi::Error::Success();
}

ffi::Error mlp_gradient(ffi::ThreadPool pool, Reals x, Reals weights, Reals z_gradient,
                        ffi::RemainingArgs keep, Output gradient) {
  const Mlp p = mlp_operands(x, weights, z_gradient, keep);
  RETURN_IF_FAILED(check_keep(p.hidden, p.blocks, keep));
  const Index parts = count_parts(2 * forward_work(p), p.blocks);
  sum_ranges(pool, parts, p.blocks, gradient, [&](float* sums, Index begin, Index end) {
    kernels().mlp_gradient(p, weights.typed_data(), z_gradient.typed_data(), sums, begin, end);
  });
  return ffi::Error::Success();
}

Layer layer_operands(Reals hidden, Reals z, ffi::RemainingArgs keep) {
  return {hidden.typed_data(), optional_operand<std::uint32_t>(keep),
          hidden.dimensions()[0] / kBlock, hidden.dimensions()[1], z.dimensions()[1]};
}

// A part has sums and scratch of its own, which are paid for only by several blocks.
Index most_parts(const Layer& p) { return p.blocks / 8; }

ffi::Error layer(ffi::ThreadPool pool, Reals hidden, Reals w, ffi::RemainingArgs keep, Output z) {
  const Layer p = layer_operands(hidden, *z, keep);
  RETURN_IF_FAILED(check_keep(p.units, p.blocks, keep));
  const Index parts = count_parts(hidden.element_count() * padded(p.outputs), most_parts(p));
  ask_for_huge_pages(*z);
  for_each_range(pool, parts, p.blocks, [&](Index, Index begin, Index end) {
    Scratch scratch(scratch_floats(p));
    kernels().layer(p, w.typed_data(), z->typed_data(), scratch.data(), begin, end);
  });
  return ffi::Error::Success();
}

// Of `x` and `hidden_gradient`, the one that is not in use has no columns.
ffi::Error layer_gradient(ffi::ThreadPool pool, Reals hidden, Reals w, Reals w_transposed,
                          Reals z_gradient, Reals x, ffi::RemainingArgs keep,
                          Output weight_gradients, Output hidden_gradient) {
  const Layer p = layer_operands(hidden, z_gradient, keep);
  RETURN_IF_FAILED(check_keep(p.units, p.blocks, keep));
  const Index features = x.dimensions()[1];
  const LayerGradient g{w.typed_data(), w_transposed.typed_data(), z_gradient.typed_data(),
                        features ? x.typed_data() : nullptr, hidden_gradient->typed_data(), features};
  const Index work = hidden.element_count() * (2 * padded(p.outputs) + features);
  ask_for_huge_pages(*hidden_gradient);
  const Index parts = count_parts(work, most_parts(p));
  sum_ranges(pool, parts, p.blocks, weight_gradients, [&](float* sums, Index begin, Index end) {
    Scratch scratch(scratch_floats(p));
    // Not zeroed, so that it costs nothing where no product skips.
    const std::unique_ptr<Line[]> partial_sums(new Line[kPartialSums / kMaxLanes]);
    kernels().layer_gradient(p, g, sums, scratch.data(), partial_sums[0].values, begin, end);
  });
  return ffi::Error::Success();
}

ffi::Error dot(ffi::ThreadPool pool, Reals a, Reals b, Output c) {
  const Index rows = a.dimensions()[0], depth = a.dimensions()[1], width = b.dimensions()[1];
  const Index parts = count_parts(rows * depth * width, rows);
  Scratch panels(depth * width);
  kernels().pack_panels(b.typed_data(), panels.data(), depth, width);
  ask_for_huge_pages(*c);
  for_each_range(pool, parts, rows, [&](Index, Index begin, Index end) {
    kernels().dot(a.typed_data() + begin * depth, panels.data(), c->typed_data() + begin * width,
                  end - begin, depth, width);
  });
  return ffi::Error::Success();
}

ffi::Error transposed_dot(ffi::ThreadPool pool, Reals a, Reals b, Output c) {
  const Index depth = a.dimensions()[0], rows = a.dimensions()[1], width = b.dimensions()[1];
  const Index parts = count_parts(rows * depth * width, depth);
  sum_ranges(pool, parts, depth, c, [&](float* sums, Index begin, Index end) {
    for (Index first = begin; first < end; first += kBlock) {
      kernels().add_transposed_dot(a.typed_data() + first * rows, b.typed_data() + first * width,
                                   sums, rows, std::min(kBlock, end - first), width);
    }
  });
  return ffi::Error::Success();
}

ffi::Error tsallis_loss(ffi::ThreadPool pool, Reals z, Reals scale, Integers labels, Reals q,
                        Output loss, Output gradient, Output q_gradient) {
  const Loss p{z.typed_data(), scale.typed_data(), labels.typed_data(), gradient->typed_data(),
               nullptr,        *q.typed_data(),    z.dimensions()[0],   z.dimensions()[1]};
  const Index parts = count_parts(p.rows * p.classes * kLogitCost, p.rows);
  std::vector<double> sums(2 * parts);
  ask_for_huge_pages(*gradient);
  for_each_range(pool, parts, p.rows, [&](Index part, Index begin, Index end) {
    Scratch scratch(p.classes * kBlock);
    double own[2] = {};  // Neighbouring parts of `sums` share a cache line.
    kernels().tsallis(p, own, scratch.data(), begin, end);
    std::copy_n(own, 2, &sums[2 * part]);
  });
  for (Index i = 2; i < 2 * parts; ++i) sums[i % 2] += sums[i];
  *loss->typed_data() = sums[0] / p.rows;
  *q_gradient->typed_data() = sums[1] / p.rows;
  return ffi::Error::Success();
}

// Three passes: cross-entropy, the weights, and their shares. `per_row` holds log p, then a weight.
ffi::Error balanced_loss(ffi::ThreadPool pool, Reals z, Reals scale, Integers labels, Reals q,
                         Output loss, Output gradient, Output q_gradient, Output per_row) {
  float* values = per_row->typed_data();
  const Loss p{z.typed_data(), scale.typed_data(), labels.typed_data(), gradient->typed_data(),
               values,         1,                  z.dimensions()[0],   z.dimensions()[1]};
  const Index classes = p.classes, parts = count_parts(p.rows * classes * kLogitCost, p.rows);
  const double power = 1.0 - *q.typed_data();
  const Heaviest heavier{power};
  std::vector<float> heaviest(parts * classes);
  ask_for_huge_pages(*gradient);
  for_each_range(pool, parts, p.rows, [&](Index part, Index begin, Index end) {
    Scratch scratch(classes * kBlock);
    double unused[2] = {};
    kernels().tsallis(p, unused, scratch.data(), begin, end);
    std::vector<float> own(classes, heavier.none());
    for (Index i = begin; i < end; ++i) own[p.labels[i]] = heavier(own[p.labels[i]], values[i]);
    std::copy(own.begin(), own.end(), &heaviest[part * classes]);
  });
  for (Index i = classes; i < parts * classes; ++i) {
    heaviest[i % classes] = heavier(heaviest[i % classes], heaviest[i]);
  }

  std::vector<LabelSums> sums(parts * classes);
  for_each_range(pool, parts, p.rows, [&](Index part, Index begin, Index end) {
    std::vector<LabelSums> own(classes);
    for (Index i = begin; i < end; ++i) {
      const double gap = double(values[i]) - heaviest[p.labels[i]], weight = std::exp(power * gap);
      own[p.labels[i]].add(weight, gap);
      values[i] = weight;
    }
    std::copy(own.begin(), own.end(), &sums[part * classes]);
  });
  for (Index i = classes; i < parts * classes; ++i) sums[i % classes].add(sums[i]);

  double total = 0, slope = 0;
  std::vector<float> per_weight(classes);
  for (Index k = 0; k < classes; ++k) {
    if (sums[k].rows == 0) continue;
    total += sums[k].rows * (sums[k].loss(power) - heaviest[k]);
    slope += sums[k].rows * sums[k].q_gradient(power);
    per_weight[k] = sums[k].rows / sums[k].weights;
  }
  for_each_range(pool, parts, p.rows, [&](Index, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const float share = values[i] * per_weight[p.labels[i]];
      for (Index k = 0; k < classes; ++k) p.gradient[i * classes + k] *= share;
    }
  });
  *loss->typed_data() = total / p.rows;
  *q_gradient->typed_data() = slope / p.rows;
  return ffi::Error::Success();
}

Sliced sliced_operands(Reals entries, Integers starts, Flags is_hub, Reals w1, Reals w2,
                       Reals bias) {
  return {entries.typed_data(), starts.typed_data(), is_hub.typed_data(),    w1.typed_data(),
          w2.typed_data(),      bias.typed_data(),   is_hub.dimensions()[0], w1.dimensions()[0],
          w1.dimensions()[1],   w2.dimensions()[1]};
}

// The first slice of each part, and the end of the last. Parts have equal work, hubs or none.
std::vector<Index> part_bounds(const Sliced& p) {
  constexpr Index kSliceCost = 3, kSlotCost = 8;  // In rows, and in multiply-adds a weight.
  const Index cost = p.starts[p.slices] + kSliceCost * p.slices;
  const Index parts = count_parts(cost * kSlice * p.features * p.hidden * kSlotCost, p.slices);
  std::vector<Index> bounds;
  for (Index part = 0; part <= parts; ++part) {
    bounds.push_back(first_row(p.starts, p.slices, kSliceCost, part, parts));
  }
  return bounds;
}

ffi::Error sliced_logits(ffi::ThreadPool pool, Reals entries, Integers starts, Flags is_hub,
                         Reals w1, Reals w2, Reals bias, Output logits) {
  const Sliced p = sliced_operands(entries, starts, is_hub, w1, w2, bias);
  const std::vector<Index> bounds = part_bounds(p);
  ask_for_huge_pages(*logits);
  for_each_part(pool, bounds.size() - 1, [&](Index part) {
    Scratch scratch(scratch_floats(p));
    kernels().sliced_logits(p, logits->typed_data(), scratch.data(), bounds[part], bounds[part + 1]);
  });
  return ffi::Error::Success();
}

// Each result has a row for each label where the loss is balanced, and otherwise one row.
ffi::Error sliced_loss(ffi::ThreadPool pool, Reals entries, Integers starts, Flags is_hub, Reals w1,
                       Reals w2, Reals bias, Integers labels, Reals q, Output rows, Output loss,
                       Output q_gradient, Output gradient, bool balanced) {
  Sliced p = sliced_operands(entries, starts, is_hub, w1, w2, bias);
  // Slices of padding alone come last. They have no entry, and no label to add to.
  p.slices = std::lower_bound(p.starts, p.starts + p.slices, p.starts[p.slices]) - p.starts;
  const std::vector<Index> bounds = part_bounds(p);
  const Index parts = bounds.size() - 1, groups = rows->element_count(), size = weight_count(p);
  const double power = balanced ? 1.0 - *q.typed_data() : 0;
  std::vector<MeanLoss> means(parts * groups);
  for_each_part(pool, parts, [&](Index part) {
    Scratch scratch(scratch_floats(p));
    std::vector<float> sums(size);
    for (Index slice = bounds[part]; slice < bounds[part + 1];) {
      const Run run = kernels().sliced_loss(p, labels.typed_data(), *q.typed_data(), balanced,
                                            sums.data(), scratch.data(), slice, bounds[part + 1]);
      const Index group = balanced ? labels.typed_data()[slice * kSlice] : 0;
      means[part * groups + group].add(MeanLoss::of(run, sums, balanced, power), power);
      slice = run.end;
    }
  });
  for (Index i = groups; i < parts * groups; ++i) means[i % groups].add(std::move(means[i]), power);
  for (Index group = 0; group < groups; ++group) {
    MeanLoss& mean = means[group];
    mean.gradient.resize(size);  // A label without rows has zeros.
    rows->typed_data()[group] = mean.rows;
    loss->typed_data()[group] = mean.loss;
    q_gradient->typed_data()[group] = mean.q_gradient;
    std::copy_n(mean.gradient.data(), size, gradient->typed_data() + group * size);
  }
  return ffi::Error::Success();
}

auto sliced_binding() {
  auto slices = ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Reals>().Arg<Integers>();
  return std::move(slices).Arg<Flags>().Arg<Reals>().Arg<Reals>().Arg<Reals>();
}

auto sliced_loss_binding() {
  auto operands = sliced_binding().Arg<Integers>().Arg<Reals>();
  return std::move(operands).Ret<Reals>().Ret<Reals>().Ret<Reals>().Ret<Reals>().Attr<bool>("balanced");
}

auto two_operands() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Reals>().Arg<Reals>().Ret<Reals>();
}

auto entry_operands() {
  auto entries = ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Integers>().Arg<Integers>();
  return std::move(entries).Arg<Reals>().Arg<Reals>();
}

template <class Operands>
auto attention_binding(Operands operands) {
  auto two = std::move(operands).template Ret<Reals>().template Ret<Reals>();
  return std::move(two).template Ret<Reals>().template Ret<Reals>().template Attr<float>("slope");
}

auto attend_gradient_binding() {
  auto saved = entry_operands().Arg<Reals>().Arg<Reals>().Arg<Reals>().Arg<Reals>().Arg<Reals>();
  return attention_binding(std::move(saved).Arg<Reals>());
}

auto tiled_binding() {
  auto bounds = ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Integers>().Arg<Integers>();
  auto tiles = std::move(bounds).Arg<Integers>().Arg<Integers>().Arg<Offsets>().Arg<Offsets>();
  return std::move(tiles).Arg<Reals>().RemainingArgs().Ret<Reals>().Ret<Reals>().Attr<bool>("by_rows");
}

auto layer_binding() {
  return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Reals>().Arg<Reals>().RemainingArgs().Ret<Reals>();
}

auto layer_gradient_binding() {
  auto weights = ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Reals>().Arg<Reals>().Arg<Reals>();
  return std::move(weights).Arg<Reals>().Arg<Reals>().RemainingArgs().Ret<Reals>().Ret<Reals>();
}

auto loss_operands() {
  auto logits = ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Reals>().Arg<Reals>();
  return std::move(logits).Arg<Integers>().Arg<Reals>().Ret<Reals>().Ret<Reals>().Ret<Reals>();
}

}  // namespace

EXPORT_HANDLER(spmm, spmm, (three_operands<ffi::ThreadPool, Integers, Integers>()))
EXPORT_HANDLER(entry_dots, entry_dots, entry_operands().Ret<Reals>())
EXPORT_HANDLER(attend, attend, attention_binding(entry_operands().Arg<Reals>()))
EXPORT_HANDLER(attend_gradient, attend_gradient, attend_gradient_binding())
EXPORT_HANDLER(tiled_spmm, tiled_spmm, tiled_binding())
EXPORT_HANDLER(mlp, mlp, (three_operands<ffi::ThreadPool, Reals, Reals>()))
EXPORT_HANDLER(mlp_gradient, mlp_gradient, (three_operands<ffi::ThreadPool, Reals, Reals>()))
EXPORT_HANDLER(layer, layer, layer_binding())
EXPORT_HANDLER(layer_gradient, layer_gradient, layer_gradient_binding())
EXPORT_HANDLER(dot, dot, two_operands())
EXPORT_HANDLER(transposed_dot, transposed_dot, two_operands())
EXPORT_HANDLER(tsallis, tsallis_loss, loss_operands())
EXPORT_HANDLER(balanced_tsallis, balanced_loss, loss_operands().Ret<Reals>())
EXPORT_HANDLER(sliced_logits, sliced_logits, sliced_binding().Ret<Reals>())
EXPORT_HANDLER(sliced_loss, sliced_loss, sliced_loss_binding())

extern "C" __attribute__((visibility("default"))) const char* tsallis_instruction_set() {
  return kernels().name;
}

}  // namespace tsallis
