// What a kernel does with one tensor. A plain View is rotated in place; the functions here add to
// that, and nest: into(normed(k, norm), scaled(cache, 0.5F), slots).
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "ropekit/core/integers.hpp"
#include "ropekit/core/view.hpp"
#include "ropekit/plan/attention.hpp"

namespace ropekit {

/// RMSNorm before the rotation: x / sqrt(mean(x^2) + epsilon) * w, with weights of float32 or a
/// 16-bit type, or with none if `Weight` is void. Squares are summed in float32, so |x| < 5e17.
template <class Weight>
struct RmsNormOf {
  const Weight* weight{};  ///< [size].
  std::int64_t size{};     ///< head_dim, or heads x head_dim over the whole projection.
  float epsilon{};         ///< Positive: the config's `rms_norm_eps`.
  bool plus_one = false;   ///< w is 1 + weight (Gemma 3, Qwen3-Next).
  /// One mean over all heads of a token (OLMo 2), in place of one for each head.
  bool whole_projection = false;
};

/// The usual norm, with float32 weights.
using RmsNorm = RmsNormOf<float>;

/// A slot that an engine gives to its padding tokens, as SGLang gives 0. It is never written.
struct ReservedSlot {
  std::int64_t slot = -1;  ///< Negative if there is none.
};

namespace detail {

struct NormArgs {
  const void* weight{};
  std::int64_t size{};  // more than head_dim if each head has weights of its own
  float epsilon{};
  DType weight_type{};  // unknown if there are no weights
  bool plus_one = false;
  bool whole_projection = false;
  bool after_rotation = false;
};

enum class Role : std::uint8_t { query, key };

// What as_query and as_key keep of an Attention, beside the tensor's NormArgs.
struct LayerArgs {
  std::uint64_t plan_origin{};
  QueryScale query_scale{};
  LayerKind kind{};
  Norm::Kind norm_kind{};
  Norm::Weights weights{};
  int heads{}, head_dim{};
  Role role{};
  bool has_bias = false;
  bool has_clip = false;
  bool is_made_earlier = false;  // K, in a layer that takes an earlier one's
  bool has_temporary_weights = false;
};

// The scales of an 8-bit output. Given scales are a list of 1 or one for each head, or else
// `value`. Computed ones are written to `data`, which is laid out as the output is, with heads of
// width 1.
struct ScaleArgs {
  float* data{};
  Layout layout{};
  float value{};
  bool is_list = false;
};

struct OutputArgs {
  void* data{};
  Layout layout{};
  ScaleArgs scales{};
};

// Where the tokens of a tensor go in its cache.
struct SlotArgs {
  Integers list{};
  std::int64_t reserved = -1;

  // The slot of a token of the whole batch, or a negative number if the list makes it padding.
  ROPEKIT_HOST_DEVICE std::int64_t operator[](std::int64_t token) const {
    const std::int64_t slot = token < list.size() ? list[token] : -1;
    return slot == reserved ? -1 : slot;
  }
};

// Which dims of a head are rotated.
enum class RotaryDims : std::uint8_t { as_planned, from_offset, none };

// One tensor of a call, without its static types: what the checks and every back end read.
// Each union is set only with its flag, since a decode call is too short to clear them all.
struct TensorArgs {
  ROPEKIT_INLINE TensorArgs() {}  // NOLINT(modernize-use-equals-default): that would be deleted
  ROPEKIT_INLINE TensorArgs(const void* data, const Layout& layout, DType type)
      : in(data), in_layout(layout), in_type(type), out_type(type) {}

  const void* in{};
  Layout in_layout{};
  DType in_type{};
  DType out_type{};
  int rotary_offset{};  // with RotaryDims::from_offset
  RotaryDims rotary_dims = RotaryDims::as_planned;
  bool has_output = false;  // else in place
  bool has_norm = false;
  bool has_layer = false;  // then `norm` is set too, even without `has_norm`
  bool has_slots = false;
  bool has_query_scale = false;
  // clang-format off
  union { OutputArgs out; };
  union { NormArgs norm; };
  union { SlotArgs slots; };
  union { LayerArgs layer; };
  // clang-format on
};

// Q's scale alone takes a norm's kernels too, with weights of 1.
ROPEKIT_INLINE bool has_factors(const TensorArgs& tensor) {
  return tensor.has_norm || tensor.has_query_scale;
}

// Where a tensor's result goes.
enum class Target { none, in_place, elsewhere };

// A type named Static... holds what is known at compile time, and is passed as a template argument,
// so that only the code which a call can need is compiled. This one picks a tensor's kernels.
struct StaticTensor {
  DType in, out;
  Target target;
  bool normed = false;
  bool rotates = true;
  bool in_layer = false;  // then `normed` says only that it may be
};

// The same tensor if its layer turns out to have neither norm nor scale.
consteval StaticTensor without_layer(StaticTensor tensor) {
  return {tensor.in, tensor.out, tensor.target, tensor.normed && !tensor.in_layer, tensor.rotates};
}

template <StaticTensor Tensor>
inline constexpr bool only_rotates_in_place =
    Tensor.rotates && !Tensor.normed && Tensor.target == Target::in_place;

template <StaticTensor Tensor>
struct Operand {
  static constexpr StaticTensor known = Tensor;
  TensorArgs args;
};

template <class T>
ROPEKIT_INLINE auto operand_of(const View<T>& view) {
  constexpr DType type = element_dtype<T>();
  // A read-only view makes an operand that no kernel takes until `into` gives it an output.
  constexpr Target target = std::is_const_v<T> ? Target::none : Target::in_place;
  return Operand<StaticTensor{type, type, target}>{{view.data, view.layout, type}};
}

template <StaticTensor Tensor>
ROPEKIT_INLINE const auto& operand_of(const Operand<Tensor>& operand) {
  return operand;
}

template <class T>
using OperandOf = std::remove_cvref_t<decltype(operand_of(std::declval<T>()))>;

// An output with its scales, if its type has any.
template <DType Type>
struct Output {
  OutputArgs args;
};

template <Scale Kind, class T>
ROPEKIT_INLINE auto output_of(const View<T>& view, const ScaleArgs& scales) {
  static_assert(!std::is_const_v<T>, "the output must be writable");
  static_assert(scale_of(stored_dtype<T>()) == Kind,
                "an fp8 output needs scaled(out, its scales), an int8 one scaled(out, a view for "
                "its scales), and no other has any");
  return Output<stored_dtype<T>()>{{view.data, view.layout, scales}};
}

}  // namespace detail

/// What kernels take as a tensor: a writable View, or the result of the functions below.
template <class T>
concept Rotatable = detail::OperandOf<T>::known.target != detail::Target::none;

/// What `shift` takes: a Rotatable without a norm or a layer, which cached keys have had already.
template <class T>
concept CachedKeys = Rotatable<T> && !detail::OperandOf<T>::known.normed;

/// Normalises `x` in the same pass. Needs exact numerics.
template <class X, class Weight = float>
ROPEKIT_INLINE auto normed(const X& x, const RmsNormOf<Weight>& norm) noexcept {
  constexpr detail::StaticTensor given = detail::OperandOf<X>::known;
  static_assert(!given.normed, "this tensor already has a norm");
  detail::Operand<detail::StaticTensor{given.in, given.out, given.target, true, given.rotates}>
      operand{detail::operand_of(x).args};
  operand.args.has_norm = true;
  operand.args.norm = {norm.weight, norm.size,     norm.epsilon,
                       {},          norm.plus_one, norm.whole_projection};
  if constexpr (!std::is_void_v<Weight>) {
    operand.args.norm.weight_type = detail::element_dtype<Weight>();
  }
  return operand;
}

/// Rotates the plan's rotary_dim dims from dim `rotary_offset` of `x`, whose heads may have any
/// width that holds them: 0 for DeepSeek's 64-wide rotary key, 512 for its 576-wide cached row.
/// Error at the call: `rotary_offset` is a latent plan's own, but `x` is wider than its head.
template <class X>
ROPEKIT_INLINE auto windowed(const X& x, int rotary_offset) noexcept {
  auto operand = detail::operand_of(x);
  static_assert(decltype(operand)::known.rotates, "an unrotated tensor has no window");
  operand.args.rotary_dims = detail::RotaryDims::from_offset;
  operand.args.rotary_offset = rotary_offset;
  return operand;
}

/// Does not rotate `x`, whose heads may have any width: for V or a latent on its way to a cache.
template <class X>
ROPEKIT_INLINE auto unrotated(const X& x) noexcept {
  constexpr detail::StaticTensor given = detail::OperandOf<X>::known;
  detail::Operand<detail::StaticTensor{given.in, given.out, given.target, given.normed, false,
                                       given.in_layer}>
      operand{detail::operand_of(x).args};
  operand.args.rotary_dims = detail::RotaryDims::none;
  return operand;
}

/// An fp8 output for `into`, as vLLM stores it: x / scale, to nearest even, saturating at 448.
/// x is rounded once, so an engine that first stores it as bfloat16 can differ by one code.
/// Error at the call: a scale outside 1e-30 to 1e30.
template <class T>
ROPEKIT_INLINE auto scaled(const View<T>& out, float scale) noexcept {
  return detail::output_of<detail::Scale::given>(out, {.value = scale});
}

/// The same with a borrowed list: one scale, or one for each head.
template <class T>
ROPEKIT_INLINE auto scaled(const View<T>& out, std::span<const float> scales) noexcept {
  const Layout list{1, 1, static_cast<std::int64_t>(scales.size()), 1, 0, 0, 1};
  return detail::output_of<detail::Scale::given>(
      out, {const_cast<float*>(scales.data()), list, 0, true});
}

/// An int8 output for `into`. Each head gets the scale max |x| / 127, at least 2^-126, and holds
/// x / scale to nearest even. `scales` has the shape of `out` with a head_dim of 1, and is written.
/// A head with a NaN or an infinity gets zeros, and a scale of NaN.
template <class T>
ROPEKIT_INLINE auto scaled(const View<T>& out, const View<float>& scales) noexcept {
  return detail::output_of<detail::Scale::computed>(out, {scales.data, scales.layout});
}

/// Leaves `x` as it is and writes the result to `out`, which has the same shape and may have other
/// strides and another type.
template <class X, DType Type>
ROPEKIT_INLINE auto into(const X& x, const detail::Output<Type>& out) noexcept {
  constexpr detail::StaticTensor given = detail::OperandOf<X>::known;
  static_assert(given.target != detail::Target::elsewhere, "this tensor already has an output");
  detail::Operand<detail::StaticTensor{given.in, Type, detail::Target::elsewhere, given.normed,
                                       given.rotates, given.in_layer}>
      operand{detail::operand_of(x).args};
  operand.args.has_output = true;
  operand.args.out = out.args;
  operand.args.out_type = Type;
  return operand;
}

template <class X, class T>
ROPEKIT_INLINE auto into(const X& x, const View<T>& out) noexcept {
  return into(x, detail::output_of<detail::Scale::none>(out, {}));
}

/// Writes each token of `x` to its slot of a KV cache, which is a View or a `scaled` one. Its batch
/// and tokens are its pages and page size, so slot s is token s % page size of page s / page size.
/// `slots` is [batch, tokens]. Padding is not written: a token whose slot is negative or
/// `reserved`, or that lies past the end of `slots` or of packed positions. Errors at the call: a
/// slot past the cache, or used twice; fewer slots than tokens, for several sequences of several
/// tokens.
template <class X, class Cache>
ROPEKIT_INLINE auto into(const X& x, const Cache& cache, Integers slots ROPEKIT_BORROWED,
                         ReservedSlot reserved = {}) noexcept {
  auto operand = into(x, cache);
  operand.args.has_slots = true;
  operand.args.slots = {slots, reserved.slot};
  return operand;
}

// Operands are in `detail`. This lets argument-dependent lookup find the functions that take one.
namespace detail {
using ropekit::into;
using ropekit::normed;
using ropekit::unrotated;
using ropekit::windowed;
}  // namespace detail

}  // namespace ropekit
