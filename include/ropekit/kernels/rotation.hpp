#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ropekit/kernels/rotation_data.hpp"
#include "ropekit/kernels/run.hpp"

namespace ropekit {

namespace detail::inline ROPEKIT_ISA {

struct StoredAngles {
  const RotationData& rotation;

  ROPEKIT_INLINE Status check(std::int64_t batch, std::int64_t tokens) const {
    if (tokens == rotation.tokens && batch == rotation.batch) return {};
    return argument_error("the rotation is for a batch of {} with {} tokens, not {} with {}",
                          rotation.batch, rotation.tokens, batch, tokens);
  }

  ROPEKIT_INLINE bool is_in(const Region& region) const {
    return overlap(region, rotation.table,
                   rotation.batch * rotation.tokens * row_floats(rotation.window.width), 4);
  }

  ROPEKIT_INLINE const float* rows(std::int64_t b, std::int64_t t, int /*count*/,
                                   float* /*scratch*/) const {
    return rotation.table + (b * rotation.tokens + t) * row_floats(rotation.window.width);
  }
};

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// Computes cos and sin for [batch, tokens] positions into `storage`. With parts, each returns the
/// same Rotation, which is ready once all have returned.
/// Errors: too little storage; positions that apply would refuse.
inline Result<Rotation> make_rotation(const Plan& plan, const Positions& positions,
                                      std::int64_t batch, std::int64_t tokens,
                                      std::span<float> storage, Part part = {}) noexcept {
  const detail::RotationData rotation{detail::window_of(plan), batch, tokens, storage.data()};
  ROPEKIT_TRY(detail::check_part(part));
  ROPEKIT_TRY(detail::check_window(rotation.window));
  const std::int64_t row = detail::row_floats(plan.rotary_dim);
  const Layout layout = bthd(storage.data(), batch, tokens, 1, row).layout;
  detail::Region region{};
  ROPEKIT_TRY(detail::measure("the storage", storage.data(), layout, 4, region));
  if (static_cast<std::size_t>(batch * tokens * row) > storage.size()) {
    return detail::argument_error("the storage has {} floats; {} tokens need {}", storage.size(),
                                  batch * tokens, batch * tokens * row);
  }
  detail::PlanAngles angles(plan, positions.rule());
  ROPEKIT_TRY(angles.check(batch, tokens));
  if (angles.is_in(region)) return detail::argument_error("the storage overlaps the positions");
  detail::for_each_tile(detail::share_of(batch * tokens, part), tokens, detail::tile_floats,
                        [&](const detail::Tile& tile) {
                          const auto [b, t, count] = tile;
                          angles.rows(b, t, count, storage.data() + (b * tokens + t) * row);
                        });
  return Rotation(rotation);
}

/// Rotates Q and K with the same bits as the rotation's plan and positions would give.
template <Rotatable Q, Rotatable K>
Status apply(const Rotation& rotation, const Q& q, const K& k, Part part = {}) noexcept {
  return detail::run_operands(rotation.data().window, detail::StoredAngles{rotation.data()}, part,
                              detail::operand_of(q), detail::operand_of(k));
}

/// Rotates one tensor.
template <Rotatable X>
Status apply(const Rotation& rotation, const X& x, Part part = {}) noexcept {
  return detail::run_operands(rotation.data().window, detail::StoredAngles{rotation.data()}, part,
                              detail::operand_of(x));
}

/// The same. Its parameters match as closely as std::apply's, so that it wins where that is
/// visible.
template <class R, class X>
requires std::same_as<std::remove_cvref_t<R>, Rotation> && Rotatable<X> Status apply(R&& rotation,
                                                                                     X&& x)
noexcept { return apply(rotation, x, Part{}); }

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
