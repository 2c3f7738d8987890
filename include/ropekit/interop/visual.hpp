// Puts a vision tower's features into a prompt's hidden states. Both are Eigen matrices with one
// row a token, in either storage order; row-major ones take Eigen's vector path.
#pragma once

#include <cstdint>

#include "ropekit/core/part.hpp"
#include "ropekit/core/region.hpp"
#include "ropekit/interop/eigen_views.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Each element as a head of width 1, which describes any strides.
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
  if (overlap(written, read) || overlap(written, rows) || overlaps_itself(written)) {
    return argument_error("hidden overlaps itself, features or rows");
  }
  return {};
}

template <bool Add, class Hidden, class Features>
Status inject(Hidden&& hidden, const Features& features, const Integers& rows, Part part) {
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

}  // namespace ropekit::detail::inline ROPEKIT_ISA

namespace ropekit::inline ROPEKIT_ISA {

/// Replaces row `rows[i]` of `hidden` [tokens, width] by row i of `features` [rows, width]. All
/// other rows keep their bits. Errors: mismatched shapes, overlap, rows that are out of range or
/// do not increase.
template <class Hidden, class Features>
Status replace_rows(Hidden&& hidden, const Features& features, Integers rows,
                    Part part = {}) noexcept {
  return detail::inject<false>(static_cast<Hidden&&>(hidden), features, rows, part);
}

/// As replace_rows, but adds: one DeepStack level.
template <class Hidden, class Features>
Status add_to_rows(Hidden&& hidden, const Features& features, Integers rows,
                   Part part = {}) noexcept {
  return detail::inject<true>(static_cast<Hidden&&>(hidden), features, rows, part);
}

}  // namespace ropekit::inline ROPEKIT_ISA
