// Eigen objects as Views, without a copy. The object must outlive the view.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <type_traits>

#include "ropekit/core/result.hpp"
#include "ropekit/core/view.hpp"

namespace ropekit {

template <>
inline constexpr DType dtype_of<Eigen::half> = DType::f16;
template <>
inline constexpr DType dtype_of<Eigen::bfloat16> = DType::bf16;

namespace detail::inline ROPEKIT_ISA {

template <class M>
constexpr void require_memory() {
  using Plain = std::remove_cvref_t<M>;
  static_assert((Plain::Flags & Eigen::DirectAccessBit) != 0,
                "an Eigen expression has no memory; evaluate it into a matrix first");
  static_assert(
      std::is_lvalue_reference_v<M> || !std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Plain>,
      "a temporary matrix would be gone before its view is used");
}

template <bool TokensAreRows, class M>
auto token_view(M&& matrix, std::int64_t head_dim) {
  require_memory<M>();
  using Plain = std::remove_cvref_t<M>;
  using Out = Result<View<std::remove_pointer_t<decltype(matrix.data())>>>;
  static_assert(bool{Plain::IsRowMajor} == TokensAreRows || Plain::IsVectorAtCompileTime,
                "a token must be contiguous: token_rows needs row-major storage, and "
                "token_columns column-major");
  const std::int64_t tokens = TokensAreRows ? matrix.rows() : matrix.cols();
  const std::int64_t width = TokensAreRows ? matrix.cols() : matrix.rows();
  const std::int64_t along = TokensAreRows ? matrix.colStride() : matrix.rowStride();
  const std::int64_t across = TokensAreRows ? matrix.rowStride() : matrix.colStride();
  if (along != 1 && width > 1) {
    return Out(argument_error("a token's elements are {} apart; they must be contiguous", along));
  }
  if (head_dim < 1 || width % head_dim != 0) {
    return Out(argument_error("a token has {} elements, not whole heads of {}", width, head_dim));
  }
  return Out({matrix.data(), {1, tokens, width / head_dim, head_dim, 0, across, head_dim}});
}

template <class X, int Rank>
concept EigenTensor = X::NumIndices == Rank&& requires(X& x) {
  x.data();
};

// Sizes from the outermost in memory inwards.
template <class X>
std::int64_t outer_size(const X& x, int i) {
  const bool row_major = static_cast<int>(X::Layout) == static_cast<int>(Eigen::RowMajor);
  return x.dimension(static_cast<unsigned>(row_major ? i : X::NumIndices - 1 - i));
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// A row-major [tokens, heads x head_dim] Matrix, Array, Map or Block as a Result<View>.
/// Errors: an inner stride other than 1; a width that is not whole heads.
template <class M>
auto token_rows(M&& matrix, std::int64_t head_dim) {
  return detail::token_view<true>(static_cast<M&&>(matrix), head_dim);
}

/// The same for a column-major [heads x head_dim, tokens] one.
template <class M>
auto token_columns(M&& matrix, std::int64_t head_dim) {
  return detail::token_view<false>(static_cast<M&&>(matrix), head_dim);
}

/// An Eigen Tensor or TensorMap as a View. The name gives the order of a row-major one; a
/// column-major one lists its sizes backwards, head_dim first.
template <detail::EigenTensor<3> X>
auto thd(X& x) {
  using detail::outer_size;
  return thd(x.data(), outer_size(x, 0), outer_size(x, 1), outer_size(x, 2));
}

template <detail::EigenTensor<4> X>
auto bthd(X& x) {
  using detail::outer_size;
  return bthd(x.data(), outer_size(x, 0), outer_size(x, 1), outer_size(x, 2), outer_size(x, 3));
}

template <detail::EigenTensor<4> X>
auto bhtd(X& x) {
  using detail::outer_size;
  return bhtd(x.data(), outer_size(x, 0), outer_size(x, 1), outer_size(x, 2), outer_size(x, 3));
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
