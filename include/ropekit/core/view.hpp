#pragma once

#include <cstdint>

#include "ropekit/core/linkage.hpp"

namespace ropekit {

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

// Wraps on overflow; the kernels then refuse the sizes.
ROPEKIT_INLINE constexpr std::int64_t dense_stride(std::int64_t size, std::int64_t stride) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(size) *
                                   static_cast<std::uint64_t>(stride));
}

// In elements.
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
