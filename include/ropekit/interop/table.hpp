// Fills a cos/sin table for a GPU kernel, or rotates from one. call/table.hpp has the layouts.
#pragma once

#include <cstdint>

#include "ropekit/cpu/run.hpp"

namespace ropekit {

namespace detail::inline ROPEKIT_ISA {

inline Status write_table(const AngleSource& source, const TableArgs& table, Part part) {
  const int width = source.window.width;
  ROPEKIT_TRY(check_part(part));
  ROPEKIT_TRY(check_window(source.window));
  ROPEKIT_TRY(check_table(table, width));
  ROPEKIT_TRY(check_angle_shape(PlanAngles::kind, source, 1, table.rows));
  ROPEKIT_TRY(PlanAngles::check_values(source, 1, table.rows));
  const Layout whole{1, 1, 1, table.cos_size};
  Region cos{};
  Region sin{};
  ROPEKIT_TRY(measure("cos", table.cos, whole, size_of(table.type), cos));
  if (table.sin_size != 0) ROPEKIT_TRY(measure("sin", table.sin, whole, size_of(table.type), sin));
  if (overlap(cos, sin) || reads_from(cos, PlanAngles::kind, source) ||
      reads_from(sin, PlanAngles::kind, source)) {
    return argument_error("cos, sin and the positions must not overlap");
  }
  PlanAngles angles(source, 1, table.rows);
  const TableRows rows(table, width);
  float scratch[2 * max_pairs];
  const Range share = share_of(table.rows, part);
  for (std::int64_t row = share.begin; row < share.end; ++row) {
    angles.rows(0, row, 1, scratch);
    rows.write(0, row, scratch);
    rows.write(1, row, scratch + padded_pairs(width));
  }
  return {};
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// Fills row i with the cos and sin of token i of `positions`; Positions::start(0) makes a table
/// that is indexed by position. Errors: arrays that are not `rows` rows of the plan's width or that
/// overlap; positions that apply would refuse.
template <class T>
Status fill_table(const Plan& plan, const Positions& positions, const Table<T>& table,
                  Part part = {}) noexcept {
  return detail::write_table(detail::source_of(plan, positions), detail::writable_args_of(table),
                             part);
}

/// Short forms of apply({plan, table, positions}, ...), with a Part.
template <class T, Rotatable Q, Rotatable K>
Status apply(const Plan& plan, const Table<T>& table, const Positions& positions, const Q& q,
             const K& k, Part part = {}) noexcept {
  return detail::Typed<detail::TableAngles>::apply(detail::source_of(plan, table, positions), part,
                                                   detail::operand_of(q), detail::operand_of(k));
}

template <class T, Rotatable X>
Status apply(const Plan& plan, const Table<T>& table, const Positions& positions, const X& x,
             Part part = {}) noexcept {
  return detail::Typed<detail::TableAngles>::apply(detail::source_of(plan, table, positions), part,
                                                   detail::operand_of(x));
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
