// What the schemes share: lists with a number for each pair, the frequencies that a scheme scales,
// and the interface that it implements.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>

#include "ropekit/core/limits.hpp"
#include "ropekit/core/math.hpp"
#include "ropekit/core/result.hpp"

namespace ropekit {

/// One number for each pair, copied from a braced list or a span. make_plan refuses a list of the
/// wrong length.
struct PairValues {
  int size;
  double values[max_pairs];

  ROPEKIT_INLINE constexpr PairValues() : size(0), values{} {}
  ROPEKIT_INLINE constexpr PairValues(std::initializer_list<double> list) : PairValues() {
    for (const double value : list) push_back(value);
  }
  ROPEKIT_INLINE constexpr PairValues(std::span<const double> list) : PairValues() {
    for (const double value : list) push_back(value);
  }
  ROPEKIT_INLINE constexpr PairValues(std::span<const float> list) : PairValues() {
    for (const float value : list) push_back(value);
  }

  /// Past `max_pairs` it only counts, so that make_plan can report the true length.
  ROPEKIT_INLINE constexpr void push_back(double value) {
    if (size < max_pairs) values[size] = value;
    ++size;
  }
};

namespace detail::inline ROPEKIT_ISA {

// The frequencies of one rotary window, which every scheme starts from and works on.
struct Spectrum {
  int pairs = 0;
  bool round_to_float32 = false;  // float32 steps, for Numerics::transformers
  std::int64_t length = 0;        // the tokens of the sequence that the plan is for
  Real theta{};
  Real power[max_pairs]{};     // theta^(i / pairs)
  Real inv_freq[max_pairs]{};  // 1 / power, until a scheme scales it
  Real gain = 1;
  std::int64_t max_length = max_sequence_length;

  constexpr double width() const { return 2.0 * pairs; }

  constexpr void set_theta(Real value) {
    theta = value;
    const DoubleDouble log_theta = log(Real(value.value, round_to_float32).value);
    const DoubleDouble step = exp(log_theta / DoubleDouble{static_cast<double>(pairs)});
    DoubleDouble exact{1};
    for (int i = 0; i < pairs; ++i, exact = exact * step) {
      if (round_to_float32) {
        // transformers rounds the exponent to float32, which moves the power by e^shift.
        const Real exponent = Real(i) / pairs;
        const Real shift = (Real(round_to_float(exponent.value)) - exponent) * log_theta.high;
        power[i] = Real((exact.high * (1 + shift * (1 + shift * 0.5))).value, true);
        inv_freq[i] = 1 / power[i];
      } else {
        power[i] = exact.high;
        inv_freq[i] = (DoubleDouble{1} / exact).high;
      }
    }
  }
};

enum class Key { required, optional };

// Each file in schemes/ specialises this for its parameter struct, with:
//   name, type_name       its `rope_type` in a config, and its C++ name
//   keys(scheme, visit)   calls visit(config key, member, Key) for each member, in order
//   scale(scheme, s)      changes the unscaled Spectrum s into the scheme's
// Range checks, the config reader and `ropekit emit` all work from keys().
template <class Parameters>
struct Scheme;

constexpr Status check_size(const char* key, const PairValues& list, int pairs) {
  if (list.size == pairs) return {};
  return spec_error("{} has {} values; it needs {}, one for each pair", key, list.size, pairs);
}

// The range is wide enough for any model, and narrow enough that no formula overflows.
constexpr Status check_positive(const char* key, double value) {
  if (is_within(value, 1e-12, 1e18)) return {};
  return spec_error("{} is {}; it must be a positive number from 1e-12 to 1e18", key, value);
}

// A divisor has no upper bound, since a huge one is how such a list stops a pair from rotating.
constexpr Status check_divisor(const char* key, int pair, double divisor) {
  if (is_finite(divisor) && divisor >= 1e-12) return {};
  return spec_error("{}[{}] is {}; it must be finite and at least 1e-12", key, pair, divisor);
}

constexpr Status divide(Real& frequency, const PairValues& divisors, int pair) {
  const double divisor = divisors.values[pair];
  ROPEKIT_TRY(check_divisor("divisors", pair, divisor));
  frequency = frequency / min(divisor, 1e38);
  return {};
}

}  // namespace detail::inline ROPEKIT_ISA
}  // namespace ropekit
