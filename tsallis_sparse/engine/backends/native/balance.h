// Turns cross-entropy's gradient into that of the Tsallis loss balanced by class; see losses.py.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

namespace tsallis {

// What the rows of one label add up to. A row's gap is its log p less `heaviest`, and its weight is
// e^(power * gap), where power = 1 - q. So the largest weight is 1, and no class underflows.
struct LabelSums {
  double rows = 0, weights = 0, gaps = 0, squared_gaps = 0;  // The last two are weighted.

  void add(double weight, double gap) {
    rows += 1, weights += weight, gaps += weight * gap, squared_gaps += weight * gap * gap;
  }

  void add(const LabelSums& other) {
    rows += other.rows, weights += other.weights;
    gaps += other.gaps, squared_gaps += other.squared_gaps;
  }

  // Below this power the closed forms cancel, and the first terms of their series are exact enough.
  static bool is_tiny(double power) { return std::abs(power) < 1e-5; }
  double mean() const { return gaps / weights; }
  double variance() const { return squared_gaps / weights - mean() * mean(); }

  // -log(mean weight) / power, and its derivative in q.
  double loss(double power) const {
    return is_tiny(power) ? power * variance() / 2 - mean() : -std::log(weights / rows) / power;
  }
  double q_gradient(double power) const {
    return is_tiny(power) ? variance() / 2 : (loss(power) + mean()) / power;
  }
};

// The log p with the largest weight: the highest for q <= 1, and otherwise the lowest.
struct Heaviest {
  double power;

  float none() const { return std::numeric_limits<float>::infinity() * (power < 0 ? 1 : -1); }
  float operator()(float a, float b) const { return power < 0 ? std::min(a, b) : std::max(a, b); }
};

}  // namespace tsallis
