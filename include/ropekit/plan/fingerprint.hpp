#pragma once

#include <cstdint>

#include "ropekit/core/numbers.hpp"
#include "ropekit/plan/plan.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// 64-bit FNV-1a over 64-bit little-endian words. Engines store fingerprints beside saved caches,
// so neither this nor the order of the words may ever change.
struct Hash {
  std::uint64_t value = 0xcbf29ce484222325;

  constexpr void add(std::uint64_t word) {
    for (int shift = 0; shift < 64; shift += 8) {
      value = (value ^ (word >> shift & 0xff)) * 0x100000001b3;
    }
  }
  constexpr void add(int number) { add(static_cast<std::uint64_t>(number)); }
  constexpr void add(double number) { add(is_zero(number) ? std::uint64_t{0} : bits_of(number)); }
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA

namespace ropekit::inline ROPEKIT_ISA {

/// A hash of all that decides a plan's results, the same on every compiler and CPU. Ranks and
/// saved caches compare it to catch a mismatch; it is no defence against forgery.
constexpr std::uint64_t fingerprint(const Plan& plan) noexcept {
  detail::Hash hash{};
  hash.add(detail::required_head_dim(plan));
  hash.add(plan.rotary_offset);
  hash.add(plan.rotary_dim);
  hash.add(static_cast<int>(plan.pairing));
  hash.add(static_cast<int>(plan.numerics));
  hash.add(plan.axis_count);
  hash.add(plan.gain);
  hash.add(plan.softmax_multiplier);
  for (int i = 0; i < detail::min(plan.rotary_dim / 2, max_pairs); ++i) {
    hash.add(plan.inv_freq[i]);
    hash.add(plan.axis[i]);
  }
  return hash.value;
}

}  // namespace ropekit::inline ROPEKIT_ISA
