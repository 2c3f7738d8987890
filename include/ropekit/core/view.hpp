// Tensors as the caller stores them: the types of their elements, and their strides.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ropekit/core/linkage.hpp"

namespace ropekit {

/// How an element is stored. Arithmetic is float32 for all of them. The 8-bit types are for
/// outputs only, through `scaled`.
enum class DType { unknown, f32, f16, bf16, f8_e4m3, i8 };

/// The bits of an IEEE 754 binary16 number.
struct Float16 {
  std::uint16_t bits;
};

/// The bits of a bfloat16 number.
struct BFloat16 {
  std::uint16_t bits;
};

/// The bits of an fp8 E4M3 number: at most 448, and no infinity (PyTorch's float8_e4m3fn).
struct Float8E4M3 {
  std::uint8_t bits;
};

/// The format of an element type. To pass your own type, specialise it:
///   template <> inline constexpr auto ropekit::dtype_of<MyHalf> = ropekit::DType::f16;
template <class T>
inline constexpr DType dtype_of = DType::unknown;
template <>
inline constexpr DType dtype_of<float> = DType::f32;
template <>
inline constexpr DType dtype_of<Float16> = DType::f16;
template <>
inline constexpr DType dtype_of<BFloat16> = DType::bf16;
template <>
inline constexpr DType dtype_of<Float8E4M3> = DType::f8_e4m3;
template <>
inline constexpr DType dtype_of<std::int8_t> = DType::i8;

/// The sizes and strides of a [batch, tokens, heads, head_dim] tensor. Strides count elements and
/// may be anything, negative too; the elements of one head are contiguous.
struct Layout {
  std::int64_t batch{}, tokens{}, heads{}, head_dim{};
  std::int64_t batch_stride{}, token_stride{}, head_stride{};
};

/// Heads in the caller's memory, which needs no alignment. Kernels check a view when they get it.
template <class T>
struct View {
  T* data{};
  Layout layout{};
};

namespace detail {

// The source of the quantisation scale.
enum class Scale { none, given, computed };

// All that the checks know of a storage type is its Scale and its size. Each back end adds its
// conversions.
ROPEKIT_HOST_DEVICE constexpr Scale scale_of(DType type) {
  return type == DType::f8_e4m3 ? Scale::given : type == DType::i8 ? Scale::computed : Scale::none;
}

// The bytes of an element, for one of the enumerators. Each has a digit, from the right, since a
// call asks too often for a switch.
ROPEKIT_HOST_DEVICE constexpr int size_of(DType type) {
  return 0x112240 >> 4 * static_cast<int>(type) & 15;
}

template <DType... Types>
struct DTypes {};
using InputTypes = DTypes<DType::f32, DType::f16, DType::bf16>;
using OutputTypes = DTypes<DType::f32, DType::f16, DType::bf16, DType::f8_e4m3, DType::i8>;

// Calls visit<type>() if `type` is in the list.
ROPEKIT_EITHER_SIDE
template <DType... Types, class Visit>
ROPEKIT_HOST_DEVICE void with_type(DTypes<Types...> /*list*/, DType type, const Visit& visit) {
  (void)((type == Types && (visit.template operator()<Types>(), true)) || ...);
}

template <class T>
consteval DType stored_dtype() {
  constexpr DType dtype = dtype_of<std::remove_const_t<T>>;
  static_assert(dtype != DType::unknown,
                "elements must be float, Float16, BFloat16 or a type with a ropekit::dtype_of");
  static_assert(dtype == DType::unknown || sizeof(T) == size_of(dtype),
                "the size of the element type does not match its ropekit::dtype_of");
  return dtype;
}

template <class T>
consteval DType element_dtype() {
  static_assert(scale_of(stored_dtype<T>()) == Scale::none,
                "8-bit elements can only be written, as into(x, scaled(cache, ...))");
  return stored_dtype<T>();
}

// Wraps on overflow; the kernels then refuse the sizes.
ROPEKIT_INLINE constexpr std::int64_t dense_stride(std::int64_t size, std::int64_t stride) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(size) *
                                   static_cast<std::uint64_t>(stride));
}

// Returns the offset of a head from the view's data, in elements.
ROPEKIT_HOST_DEVICE std::int64_t index_of(const Layout& layout, std::int64_t b, std::int64_t t,
                                          std::int64_t head) {
  return b * layout.batch_stride + t * layout.token_stride + head * layout.head_stride;
}

}  // namespace detail

inline namespace ROPEKIT_ISA {

/// A [batch, tokens, heads, head_dim] view. For a slice of packed QKV, give the elements from one
/// token to the next as `token_stride`; 0 means dense.
template <class T>
constexpr View<T> bthd(T* data, std::int64_t batch, std::int64_t tokens, std::int64_t heads,
                       std::int64_t head_dim, std::int64_t token_stride = 0) noexcept {
  if (token_stride == 0) token_stride = detail::dense_stride(heads, head_dim);
  const std::int64_t batch_stride = detail::dense_stride(tokens, token_stride);
  return {data, {batch, tokens, heads, head_dim, batch_stride, token_stride, head_dim}};
}

/// A [tokens, heads, head_dim] view: bthd with a batch of one.
template <class T>
constexpr View<T> thd(T* data, std::int64_t tokens, std::int64_t heads, std::int64_t head_dim,
                      std::int64_t token_stride = 0) noexcept {
  return bthd(data, 1, tokens, heads, head_dim, token_stride);
}

/// A dense [batch, heads, tokens, head_dim] view.
template <class T>
constexpr View<T> bhtd(T* data, std::int64_t batch, std::int64_t heads, std::int64_t tokens,
                       std::int64_t head_dim) noexcept {
  const std::int64_t head_stride = detail::dense_stride(tokens, head_dim);
  const std::int64_t batch_stride = detail::dense_stride(heads, head_stride);
  return {data, {batch, tokens, heads, head_dim, batch_stride, head_dim, head_stride}};
}

/// Dims `first` to `first + count` of every head of `x`, such as the latent or the rotary key in a
/// cached row. Dims outside the head give a view that kernels refuse.
template <class T>
constexpr View<T> head_slice(View<T> x, std::int64_t first, std::int64_t count) noexcept {
  const bool fits =
      first >= 0 && count >= 0 && first <= x.layout.head_dim && count <= x.layout.head_dim - first;
  if (fits && x.data != nullptr) x.data += first;
  x.layout.head_dim = fits ? count : -1;
  return x;
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
