// What a kernel does with one tensor. A plain View is rotated in place; `normed` and `into` add to
// that, and nest: into(normed(k, norm), cache, slots).
#pragma once

#include <type_traits>
#include <utility>

#include "ropekit/core/dtype.hpp"
#include "ropekit/core/integers.hpp"
#include "ropekit/core/view.hpp"

namespace ropekit {

/// RMSNorm over each whole head, before the rotation: x / sqrt(mean(x^2) + epsilon) * w.
/// The squares are summed in float32, so |x| must stay under 5e17.
struct RmsNorm {
  const float* weight{};  ///< [size], shared by all heads.
  std::int64_t size{};    ///< Must equal head_dim.
  float epsilon{};        ///< Positive: the config's `rms_norm_eps`.
  bool plus_one = false;  ///< w is 1 + weight (Gemma 3, Qwen3-Next).
};

namespace detail {

// An operand without its static types.
struct Task {
  const void* in{};
  Layout in_layout{};
  DType in_type{};
  DType out_type{};
  bool has_output = false;  // else in place
  bool has_norm = false;
  bool has_slots = false;
  void* out{};
  Layout out_layout{};
  RmsNorm norm{};
  Integers slots{};
};

enum class Target { none, in_place, elsewhere };

template <DType In, DType Out, bool Normed, Target To>
struct Operand {
  static constexpr DType in_type = In;
  static constexpr DType out_type = Out;
  static constexpr bool normed = Normed;
  static constexpr Target target = To;
  Task task;
};

template <class T>
ROPEKIT_INLINE auto operand_of(const View<T>& view) {
  constexpr DType type = element_dtype<T>();
  // A read-only view makes an operand that no kernel takes until `into` gives it an output.
  constexpr Target target = std::is_const_v<T> ? Target::none : Target::in_place;
  return Operand<type, type, false, target>{{view.data, view.layout, type, type}};
}

template <DType In, DType Out, bool Normed, Target To>
ROPEKIT_INLINE const auto& operand_of(const Operand<In, Out, Normed, To>& operand) {
  return operand;
}

template <class T>
using OperandOf = std::remove_cvref_t<decltype(operand_of(std::declval<T>()))>;

}  // namespace detail

/// What kernels take as Q or K: a writable View, or the result of `normed` or `into`.
template <class T>
concept Rotatable = detail::OperandOf<T>::target != detail::Target::none;

/// What `shift` takes: a Rotatable without a norm, which cached keys have had already.
template <class T>
concept CachedKeys = Rotatable<T> && !detail::OperandOf<T>::normed;

inline namespace ROPEKIT_ISA {

/// Normalises each head of `x` in the same pass. Needs exact numerics.
template <class X>
ROPEKIT_INLINE auto normed(const X& x, const RmsNorm& norm) noexcept {
  using From = detail::OperandOf<X>;
  static_assert(!From::normed, "this tensor already has a norm");
  detail::Operand<From::in_type, From::out_type, true, From::target> operand{
      detail::operand_of(x).task};
  operand.task.has_norm = true;
  operand.task.norm = norm;
  return operand;
}

/// Leaves `x` as it is and writes the result to `out`, which has the same shape and may have other
/// strides. From float32, it may also have a 16-bit type.
template <class X, class T>
ROPEKIT_INLINE auto into(const X& x, const View<T>& out) noexcept {
  using From = detail::OperandOf<X>;
  constexpr DType type = detail::element_dtype<T>();
  static_assert(!std::is_const_v<T>, "the output must be writable");
  static_assert(From::in_type == type || From::in_type == DType::f32,
                "only float32 input can be written as another type");
  static_assert(From::target != detail::Target::elsewhere, "this tensor already has an output");
  detail::Operand<From::in_type, type, From::normed, detail::Target::elsewhere> operand{
      detail::operand_of(x).task};
  operand.task.has_output = true;
  operand.task.out = out.data;
  operand.task.out_layout = out.layout;
  operand.task.out_type = type;
  return operand;
}

/// Writes each token of `x` to its slot of a KV cache. The cache's batch and tokens are its pages
/// and page size, so slot s is token s % page size of page s / page size. `slots` is
/// [batch, tokens]; a negative slot skips the token. A slot past the cache, or used twice, is an
/// error.
template <class X, class T>
ROPEKIT_INLINE auto into(const X& x, const View<T>& cache,
                         Integers slots ROPEKIT_BORROWED) noexcept {
  auto operand = into(x, cache);
  operand.task.has_slots = true;
  operand.task.slots = slots;
  return operand;
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
