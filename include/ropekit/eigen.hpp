// Eigen's objects as Views, without a copy, and a vision tower's features put into a prompt's
// hidden states. Link ropekit::eigen.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <type_traits>

#include "ropekit/core/part.hpp"
#include "ropekit/core/region.hpp"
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

// Returns size i, counted from the outermost in memory inwards.
template <class X>
std::int64_t outer_size(const X& x, int i) {
  const bool row_major = static_cast<int>(X::Layout) == static_cast<int>(Eigen::RowMajor);
  return x.dimension(static_cast<unsigned>(row_major ? i : X::NumIndices - 1 - i));
}

// Each element counts as a head of width 1, so that a Layout can describe any strides.
template <class M>
Layout element_layout(const M& matrix) {
  return {1, matrix.rows(), matrix.cols(), 1, 0, matrix.rowStride(), matrix.colStride()};
}

template <class Hidden, class Features>
Status check_features(const Hidden& hidden, const Features& features, const Integers& rows) {
  ROPEKIT_TRY(check_readable("rows", rows));
  if (features.cols() != hidden.cols() || features.rows() != rows.size()) {
    return argument_error("features is [{}, {}]; it must be [{}, {}]: the rows by the hidden width",
                          features.rows(), features.cols(), rows.size(), hidden.cols());
  }
  for (std::int64_t i = 0; i < rows.size(); ++i) {
    const std::int64_t least = i == 0 ? 0 : rows[i - 1] + 1;
    if (rows[i] < least || rows[i] >= hidden.rows()) {
      return argument_error("rows[{}] is {}; rows must increase, so it must be from {} to {}", i,
                            rows[i], least, hidden.rows() - 1);
    }
  }
  constexpr int size = sizeof(typename Hidden::Scalar);
  const Layout layouts[] = {element_layout(hidden), element_layout(features)};
  Region written{};
  Region read{};
  ROPEKIT_TRY(measure("hidden", hidden.data(), layouts[0], size, written));
  ROPEKIT_TRY(measure("features", features.data(), layouts[1], size, read));
  if (overlap(written, read) || overlap(written, range_of(rows)) || overlaps_itself(written)) {
    return argument_error("hidden overlaps itself, features or rows");
  }
  return {};
}

template <bool Add, class Hidden, class Features>
Status write_rows(Hidden&& hidden, const Features& features, const Integers& rows, Part part) {
  require_memory<Hidden>();
  require_memory<const Features&>();
  static_assert(
      std::is_same_v<typename std::remove_cvref_t<Hidden>::Scalar, typename Features::Scalar>,
      "features must have the type of the hidden states");
  ROPEKIT_TRY(check_part(part));
  ROPEKIT_TRY(check_features(hidden, features, rows));
  const Range share = share_of(rows.size(), part);
  for (std::int64_t i = share.begin; i < share.end; ++i) {
    if constexpr (Add) {
      hidden.row(rows[i]) += features.row(i);
    } else {
      hidden.row(rows[i]) = features.row(i);
    }
  }
  return {};
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// A row-major [tokens, heads x head_dim] Matrix, Array, Map or Block as a Result<View>.
/// The object must outlive the view.
/// Errors: an inner stride other than 1; a width that is not whole heads.
template <class M>
auto token_rows(M&& matrix, std::int64_t head_dim) {
  return detail::token_view<true>(static_cast<M&&>(matrix), head_dim);
}

/// As token_rows, for a column-major [heads x head_dim, tokens] one.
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

/// Replaces row `rows[i]` of `hidden` [tokens, width] by row i of `features` [rows, width]. All
/// other rows keep their bits. Both may have either storage order, and row-major ones take Eigen's
/// vector path. Errors: mismatched shapes, overlap, rows that are out of range or do not increase.
template <class Hidden, class Features>
Status replace_rows(Hidden&& hidden, const Features& features, Integers rows,
                    Part part = {}) noexcept {
  return detail::write_rows<false>(static_cast<Hidden&&>(hidden), features, rows, part);
}

/// As replace_rows, but adds: one DeepStack level.
template <class Hidden, class Features>
Status add_to_rows(Hidden&& hidden, const Features& features, Integers rows,
                   Part part = {}) noexcept {
  return detail::write_rows<true>(static_cast<Hidden&&>(hidden), features, rows, part);
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
