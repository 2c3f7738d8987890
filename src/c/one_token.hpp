// The way from the C structs to the short cut for one token, which takes less time to rotate than
// read_call.hpp takes to read. Like that short cut it refuses nothing, and leaves to the full
// reading each call of which it is unsure.
#pragma once

#include "read_call.hpp"
#include "ropekit/dispatch.hpp"

namespace ropekit::c {

using detail::DenseToken;

ROPEKIT_HOT bool find_dense_token(const ropekit_view& v, DenseToken& token) {
  token = {v.data, v.data, v.heads, v.head_dim, static_cast<DType>(v.dtype)};
  return v.tokens == 1 && (v.batch | 1) == 1 && v.dtype >= ROPEKIT_F32 && v.dtype <= ROPEKIT_BF16 &&
         (v.head_stride == v.head_dim || v.head_stride == 0);
}

ROPEKIT_HOT bool find_dense_token(const ropekit_tensor& t, DenseToken& token) {
  if (t.size != sizeof t || !find_dense_token(t.in, token) ||
      any_set(t.slots, t.turning, t.rotary_offset, t.norm, t.norm_plus_one, t.norm_epsilon,
              t.norm_weight, t.scales, t.int8_scales, t.query_of, t.key_of, t.has_reserved_slot,
              t.reserved_slot)) [[unlikely]]
    return false;
  if (t.out.dtype == 0) return !any_set(t.out);
  DenseToken out;
  token.out = t.out.data;
  return find_dense_token(t.out, out) && out.heads == token.heads &&
         out.head_dim == token.head_dim && out.type == token.type;
}

// Returns whether it has done the call of ropekit_run. It takes a rotation, or one plan with a
// start or with ids.
ROPEKIT_HOT bool took_short_cut(const ropekit_angles* angles, const ropekit_tensor* tensors,
                                int32_t count, Part part) {
  if (angles == nullptr || angles->size != sizeof *angles || tensors == nullptr || count < 1 ||
      count > max_tensors || !detail::has_first_token(part)) [[unlikely]]
    return false;
  DenseToken tokens[max_tensors];
  for (int i = 0; i < count; ++i) {
    if (!find_dense_token(tensors[i], tokens[i])) [[unlikely]]
      return false;
  }
  const ropekit_angles& a = *angles;
  if (any_set(a.form, a.starts, a.first_column, a.columns, a.plan_indices, a.table)) [[unlikely]]
    return false;
  const auto rotate = detail::active_kernels().rotate_one_token;
  if (a.rotation != nullptr) {
    AngleSource source;
    return !any_set(a.plan, a.start, a.list, a.axis_count) && read_rotation(a.rotation, source) &&
           rotate(source, tokens, count);
  }
  if (a.plan == nullptr || a.plan->count != 1) [[unlikely]]
    return false;
  detail::PositionRule rule{.start = a.start};
  if (any_set(a.list, a.axis_count)) {
    const int axes = a.axis_count == 0 ? 1 : a.axis_count;
    const bool is_narrow = a.list.dtype == ROPEKIT_I32;
    if (a.start != 0 || a.list.count != axes || (!is_narrow && a.list.dtype != ROPEKIT_I64))
        [[unlikely]]
      return false;
    rule = Positions::axes(is_narrow ? Integers(static_cast<const int32_t*>(a.list.data), axes)
                                     : Integers(static_cast<const int64_t*>(a.list.data), axes),
                           axes)
               .rule();
  }
  return rotate(source_of(*a.plan, rule), tokens, count);
}

}  // namespace ropekit::c
