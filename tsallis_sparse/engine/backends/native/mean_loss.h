// Joins the runs of sliced.h into the loss of all their rows, with its gradients.
#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include "kernels.h"

namespace tsallis {

// -log(mean e^(-power * loss)) / power, which at a power of 0 is the plain mean. With each row's
// cross-entropy and a power of 1 - q it is one label's balanced loss; see losses.py. Such a mean of
// several means is that of all their rows, so no row needs to be kept.
struct MeanLoss {
  double rows = 0, loss = 0, q_gradient = 0;  // The last holds only for a plain mean.
  std::vector<double> gradient;

  static MeanLoss of(const Run& run, const std::vector<float>& sums, bool balanced, double power) {
    MeanLoss mean{run.rows, run.loss / run.rows, run.q_gradient / run.rows, {sums.begin(), sums.end()}};
    for (double& value : mean.gradient) value /= balanced ? run.weights : run.rows;
    if (power != 0) {
      // The mean weight is 1 - power * loss, which keeps its digits near 1, and only there.
      const double excess = -power * mean.loss, weight = run.weights / run.rows;
      mean.loss = -(std::abs(excess) < 0.5 ? std::log1p(excess) : std::log(weight)) / power;
    }
    mean.loss -= run.reference;
    return mean;
  }

  void add(MeanLoss other, double power) {
    // Relative to the heavier of the two, no weight overflows.
    if (other.rows > 0 && (rows == 0 || power * other.loss < power * loss)) std::swap(*this, other);
    if (other.rows == 0) return;
    rows += other.rows;
    const double share = other.rows / rows, gap = other.loss - loss;
    const double excess = share * std::expm1(-power * gap), pull = (share + excess) / (1 + excess);
    loss += power == 0 ? share * gap : -std::log1p(excess) / power;
    q_gradient += pull * (other.q_gradient - q_gradient);
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      gradient[i] += pull * (other.gradient[i] - gradient[i]);
    }
  }
};

}  // namespace tsallis
