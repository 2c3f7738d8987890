// The list of all schemes, and the range checks of their members.
#pragma once

#include "ropekit/core/one_of.hpp"
#include "ropekit/plan/schemes/llama3.hpp"
#include "ropekit/plan/schemes/longrope.hpp"
#include "ropekit/plan/schemes/ntk.hpp"
#include "ropekit/plan/schemes/simple.hpp"
#include "ropekit/plan/schemes/yarn.hpp"

namespace ropekit {

/// Any one scheme; assign its struct. `visit(f)` calls f with the one that is held.
using Scaling = detail::OneOf<Unscaled, Linear, Llama3, Yarn, LongRope, DynamicNtk, NtkAlpha,
                              Proportional, Frequencies, Divisors>;

namespace detail::inline ROPEKIT_ISA {

constexpr Status check_key(const char* key, double value, Key need, int /*pairs*/) {
  return need == Key::optional && is_zero(value) ? Status{} : check_positive(key, value);
}

constexpr Status check_key(const char* key, std::int64_t length, Key /*need*/, int /*pairs*/) {
  if (length >= 1 && length <= max_sequence_length) return {};
  return spec_error("{} is {}; it must be from 1 to {}", key, length, max_sequence_length);
}

constexpr Status check_key(const char* /*key*/, bool /*flag*/, Key /*need*/, int /*pairs*/) {
  return {};
}

constexpr Status check_key(const char* key, const PairValues& list, Key /*need*/, int pairs) {
  ROPEKIT_TRY(check_size(key, list, pairs));
  for (int i = 0; i < pairs; ++i) {
    if (!is_finite(list.values[i])) {
      return spec_error("{}[{}] is {}; it must be finite", key, i, list.values[i]);
    }
  }
  return {};
}

template <class Parameters>
constexpr Status check_and_scale(const Parameters& scheme, Spectrum& spectrum) {
  Status status;
  Scheme<Parameters>::keys(scheme, [&](const char* key, const auto& value, Key need) {
    if (status) status = check_key(key, value, need, spectrum.pairs);
  });
  return status ? Scheme<Parameters>::scale(scheme, spectrum) : status;
}

}  // namespace detail::inline ROPEKIT_ISA
}  // namespace ropekit
