// The Plan, which every source and scheme ends as, and its fingerprint.
#pragma once

#include <cstdint>

#include "ropekit/core/limits.hpp"
#include "ropekit/core/numbers.hpp"

namespace ropekit {

/// Which two dims of the rotary window rotate together. There is no default: the wrong one runs
/// without complaint, and it depends on how the weights were saved.
enum class Pairing {
  half = 1,  ///< (i, i + rotary_dim / 2): GPT-NeoX style, and most safetensors checkpoints.
  adjacent,  ///< (2i, 2i + 1): GPT-J style, and Llama in GGUF.
};

/// How frequencies, angles and products are rounded; see docs/numerics.md.
enum class Numerics {
  exact,         ///< True angles at any position, float32 arithmetic, one rounding to storage.
  transformers,  ///< The float32 steps of Hugging Face transformers, errors included.
};

/// The rotation of one attention layer, with every scheme folded in. Plain data that device code
/// can read. Get one from make_plan or ModelPlans. After filling in or editing one yourself, pass
/// it through plan_from_fields: kernels refuse a plan whose phases are not its `inv_freq`.
struct Plan {
  int head_dim{};       ///< Elements in a head; -1 in `no_rope`, which has no width.
  int rotary_offset{};  ///< First dim of the rotary window.
  int rotary_dim{};     ///< Width of the window: twice the number of pairs.
  Pairing pairing{};
  Numerics numerics{};
  int axis_count{};  ///< Rows of positions: 1 for text models, 3 for MRoPE.
  /// Multiplies cos and sin; transformers calls it `attention_factor`.
  double gain{};
  /// DeepSeek's factor on the softmax scale. No kernel applies it. Attention::softmax_scale
  /// includes it, so apply it only to a scale that you compute yourself.
  double softmax_multiplier{};
  /// The longest sequence that this plan serves. One token later the scheme changes it, cached
  /// keys go stale, and kernels refuse the position. `max_sequence_length` if it never changes.
  std::int64_t max_length{};
  double inv_freq[max_pairs]{};    ///< Radians per position, for each pair.
  std::int32_t axis[max_pairs]{};  ///< The row of positions that each pair follows.
  /// inv_freq as the kernels read it: 2^-32 turns per position, as a whole number modulo 2^32
  /// and a fraction in [-0.5, 0.5].
  std::uint32_t phase_whole[max_pairs]{};
  float phase_fraction[max_pairs]{};
  /// Set in the plan of a layer that rotates nothing, which takes heads of any width.
  bool unrotated = false;
  /// A hash of the Spec that it was made from, at whatever length and numerics, which as_query and
  /// as_key compare with their layer's. It is 0 if that is not known. It is no part of the
  /// fingerprint, and may change between releases.
  std::uint64_t origin{};
};

namespace detail {
// The origins that no Spec has.
inline constexpr std::uint64_t no_rope_origin = 1;
inline constexpr std::uint64_t no_layers_origin = 2;  // of an inverse, a transition or a mixture
}  // namespace detail

/// The plan of a layer that rotates nothing. Kernels still normalise, copy and write the cache.
inline constexpr Plan no_rope{.head_dim = -1,
                              .pairing = Pairing::half,
                              .axis_count = 1,
                              .gain = 1,
                              .softmax_multiplier = 1,
                              .max_length = max_sequence_length,
                              .unrotated = true,
                              .origin = detail::no_rope_origin};

/// `no_rope` with the width of the layer's heads. Kernels still take heads of any width.
ROPEKIT_INLINE constexpr Plan no_rope_of(int head_dim) noexcept {
  Plan plan = no_rope;
  plan.head_dim = head_dim;
  return plan;
}

namespace detail::inline ROPEKIT_ISA {

// The width that a plan asks of heads; -1 for any.
ROPEKIT_INLINE constexpr int required_head_dim(const Plan& plan) {
  return plan.rotary_dim == 0 && plan.unrotated ? no_rope.head_dim : plan.head_dim;
}

// Whether one kernel and one set of positions serve both plans.
ROPEKIT_INLINE constexpr bool rotate_alike(const Plan& a, const Plan& b) {
  return required_head_dim(a) == required_head_dim(b) && a.rotary_offset == b.rotary_offset &&
         a.rotary_dim == b.rotary_dim && a.pairing == b.pairing && a.numerics == b.numerics &&
         a.axis_count == b.axis_count;
}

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

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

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

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
