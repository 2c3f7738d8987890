#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ropekit/cpu/apply.hpp"

namespace ropekit {

namespace detail::inline ROPEKIT_ISA {

template <class Source>
Result<Rotation> store_angles(const AngleSource& source, std::int64_t batch, std::int64_t tokens,
                              std::span<float> storage, Part part) {
  ROPEKIT_TRY(check_part(part));
  ROPEKIT_TRY(check_window(source.window));
  const std::int64_t row = row_floats(source.window.width);
  const Layout layout = bthd(storage.data(), batch, tokens, 1, row).layout;
  Region region{};
  ROPEKIT_TRY(measure("the storage", storage.data(), layout, 4, region));
  if (static_cast<std::size_t>(batch * tokens * row) > storage.size()) {
    return argument_error("the storage has {} floats; {} tokens need {}", storage.size(),
                          batch * tokens, batch * tokens * row);
  }
  ROPEKIT_TRY(check_angle_shape(Source::kind, source, batch, tokens));
  ROPEKIT_TRY(Source::check_values(source, batch, tokens));
  if (reads_from(region, Source::kind, source)) {
    return argument_error("the storage overlaps the positions or the table");
  }
  Source angles(source, batch, tokens);
  for_each_tile(share_of(batch * tokens, part), tokens, tile_floats, [&](const Tile& tile) {
    float* const target = storage.data() + (tile.sequence * tokens + tile.first_token) * row;
    const float* const rows = angles.rows(tile.sequence, tile.first_token, tile.tokens, target);
    if (rows != target && row != 0) {
      copy_bytes(target, rows, static_cast<std::size_t>(tile.tokens * row) * sizeof(float));
    }
  });
  std::uint32_t witness = 0;
  if (batch * tokens * row != 0) {
    // Another part may not have written the last row yet.
    alignas(64) float scratch[row_floats(max_head_dim)];
    witness = witness_of(
        part.count == 1 ? storage.data() + (batch * tokens - 1) * row
                        : Source(source, batch, tokens).rows(batch - 1, tokens - 1, 1, scratch),
        source.window.width);
  }
  return Rotation({source.window, batch, tokens, storage.data(), witness});
}

inline Result<Rotation> store_any_angles(const AngleSource& source, std::int64_t batch,
                                         std::int64_t tokens, std::span<float> storage, Part part) {
  return with_source(source.kind, [&]<class Source>() {
    return store_angles<Source>(source, batch, tokens, storage, part);
  });
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// Puts the cos and sin of [batch, tokens] positions into `storage`. With parts, each returns the
/// same Rotation, which is ready once all have returned.
/// Errors: too little storage; angles that apply would refuse.
inline Result<Rotation> make_rotation(const Angles& angles, std::int64_t batch, std::int64_t tokens,
                                      std::span<float> storage, Part part = {}) noexcept {
  return detail::store_any_angles(detail::source_of(angles), batch, tokens, storage, part);
}

/// Short for make_rotation({plan, positions}, ...).
inline Result<Rotation> make_rotation(const Plan& plan, const Positions& positions,
                                      std::int64_t batch, std::int64_t tokens,
                                      std::span<float> storage, Part part = {}) noexcept {
  return detail::store_angles<detail::PlanAngles>(detail::source_of(plan, positions), batch, tokens,
                                                  storage, part);
}

/// Rotates Q and K with the same bits as the rotation's plan and positions would give.
template <Rotatable Q, Rotatable K>
Status apply(const Rotation& rotation, const Q& q, const K& k, Part part = {}) noexcept {
  return detail::Typed<detail::StoredAngles>::apply(detail::source_of(rotation), part,
                                                    detail::operand_of(q), detail::operand_of(k));
}

/// Rotates one tensor.
template <Rotatable X>
Status apply(const Rotation& rotation, const X& x, Part part = {}) noexcept {
  return detail::Typed<detail::StoredAngles>::apply(detail::source_of(rotation), part,
                                                    detail::operand_of(x));
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
