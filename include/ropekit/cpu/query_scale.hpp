// Q's scale by position needs each token's position itself, where a rotation needs only its angles.
// So a Rotation keeps the positions too. A table hides them, since its rows may be those of tokens.
#pragma once

#include <cstdint>

#include "ropekit/call/call.hpp"
#include "ropekit/core/part.hpp"
#include "ropekit/cpu/table_angles.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

ROPEKIT_INLINE bool has_own_positions(const AngleSource& source) {
  return source.kind != AngleSource::Kind::stored && source.kind != AngleSource::Kind::table;
}

// A token's position, or a NoPosition.
ROPEKIT_INLINE std::int32_t scale_position(const AngleSource& source, std::int64_t tokens,
                                           std::int64_t b, std::int64_t t) {
  if (has_own_positions(source)) {
    PositionReader reader(source.positions, tokens);
    reader.seek(b, t);
    return reader.scale_position(b, t);
  }
  if (source.kind == AngleSource::Kind::table || !source.stored.has_positions) {
    return NoPosition::hidden;
  }
  const std::int32_t position = stored_position(source.stored, b * tokens + t);
  return position == stored_padding ? 0 : position;
}

// Writes one share of the tokens' positions, and returns the checksum of the last token's.
ROPEKIT_NOINLINE inline std::uint32_t store_positions(const AngleSource& source, std::int64_t batch,
                                                      std::int64_t tokens, Range share,
                                                      float* target) {
  const std::int64_t live = live_tokens(source, batch * tokens);
  const auto position_of = [&](std::int64_t b, std::int64_t t) {
    return b * tokens + t < live ? scale_position(source, tokens, b, t) : stored_padding;
  };
  std::int64_t b = share.begin / tokens;
  std::int64_t t = share.begin % tokens;
  for (std::int64_t i = share.begin; i < share.end; ++i) {
    const std::int32_t position = position_of(b, t);
    copy_bytes(target + i, &position, sizeof position);
    if (++t < tokens) continue;
    t = 0;
    if (++b == batch) return checksum_of(position);
  }
  return checksum_of(position_of(batch - 1, tokens - 1));
}

// A rotation of no_rope has no cos and sin by which to notice that its storage has changed.
ROPEKIT_INLINE Status check_stored_positions(const AngleSource& source) {
  if (source.kind != AngleSource::Kind::stored || source.stored.position_checksum == 0) return {};
  const RotationArgs& stored = source.stored;
  const std::int32_t last = stored_position(stored, stored.batch * stored.tokens - 1);
  return stored.position_checksum == checksum_of(last) ? Status{} : storage_changed();
}

// For a call that has been checked.
ROPEKIT_NOINLINE inline float query_scale_of(const TensorArgs& tensor, const AngleSource& source,
                                             std::int64_t b, std::int64_t t) {
  return query_scale_at(tensor.layer.query_scale,
                        scale_position(source, tensor.in_layout.tokens, b, t));
}

ROPEKIT_COLD inline Status no_position_error(std::int32_t reason, std::int64_t b, std::int64_t t) {
  if (reason == NoPosition::hidden) {
    return argument_error(
        "Q's scale needs each token's position, which a table hides, since its rows may be those "
        "of tokens; give the plan and the positions, without a table");
  }
  return argument_error(
      "Q's scale needs each token's position, but token {} of sequence {} has {}", t, b,
      reason == NoPosition::axes_differ ? "positions that differ between axes" : "a negative one");
}

// The call's angles must have been checked.
ROPEKIT_NOINLINE inline Status check_scale_positions(const Call& call) {
  const AngleSource& source = call.angles;
  const std::int64_t batch = call.shape().batch;
  const std::int64_t tokens = call.shape().tokens;
  if (batch * tokens == 0) return {};
  if (source.kind == AngleSource::Kind::stored && !source.stored.has_positions) {
    return argument_error(
        "Q's scale needs each token's position, for which the rotation's storage had no room; give "
        "it rotation_floats_per_token for each token, and make it for the tokens of this call");
  }
  for (std::int64_t b = 0; b < batch; ++b) {
    for (std::int64_t t = 0; t < tokens; ++t) {
      const std::int32_t position = scale_position(source, tokens, b, t);
      if (position < 0) return no_position_error(position, b, t);
    }
  }
  return check_stored_positions(source);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
