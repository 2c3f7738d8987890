// Reads the C structs of a call. What C++ refuses at compile time is refused here.
#pragma once

#include <bit>
#include <cstddef>

#include "arguments.hpp"
#include "ropekit/call/call.hpp"

namespace ropekit::c {

using detail::AngleSource;
using detail::TensorArgs;

static_assert(static_cast<int>(DType::i8) == ROPEKIT_I8);
static_assert(static_cast<int>(TableLayout::values_twice) == ROPEKIT_VALUES_TWICE);
static_assert(static_cast<int>(detail::RotaryDims::none) == ROPEKIT_UNROTATED);

// These fold a member into a word that is 0 unless it is set, so that many take one test.
template <class T>
ROPEKIT_HOT std::uint64_t word_of(T member) {
  return std::bit_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(member);
}
ROPEKIT_HOT std::uint64_t word_of(const ropekit_array& a) {
  return word_of(a.data) | word_of(a.count) | word_of(a.dtype);
}
ROPEKIT_HOT std::uint64_t word_of(const ropekit_view& v) {
  return word_of(v.data) | word_of(v.dtype) |
         word_of(v.batch | v.tokens | v.heads | v.head_dim | v.batch_stride | v.token_stride |
                 v.head_stride);
}

template <class... Members>
ROPEKIT_HOT bool any_set(const Members&... members) {
  return (word_of(members) | ...) != 0;
}

// A batch of 0 is one sequence, and a stride of 0 is that of [batch, tokens, heads, head_dim].
inline Status read_layout(const char* name, const ropekit_view& v, Layout& layout) {
  using detail::dense_stride;
  layout = {v.batch == 0 ? 1 : v.batch,
            v.tokens,
            v.heads,
            v.head_dim,
            v.batch_stride,
            v.token_stride,
            v.head_stride};
  if (v.heads == 0 && v.tokens != 0 && v.data != nullptr) {
    return argument_error("{} has data and tokens, but heads is 0; for no heads, leave data null",
                          name);
  }
  if (v.head_stride == 0) layout.head_stride = v.head_dim;
  const int64_t all_heads = dense_stride(v.heads, layout.head_stride);
  if (v.token_stride == 0) {
    if (layout.head_stride != v.head_dim && v.heads > 1 && v.tokens > 1) {
      return argument_error("{} has a head_stride of its own, so it needs a token_stride", name);
    }
    layout.token_stride = dense_stride(v.heads, v.head_dim);
  }
  if (v.batch_stride == 0) {
    layout.batch_stride = std::max(dense_stride(v.tokens, layout.token_stride), all_heads);
  }
  return {};
}

// Part 0 of 0 is the whole.
inline Part part_of(int32_t part, int32_t parts) {
  return {part, part == 0 && parts == 0 ? 1 : parts};
}

inline Status check_float_type(const char* name, int32_t dtype) {
  if (dtype >= ROPEKIT_F32 && dtype <= ROPEKIT_BF16) return {};
  return argument_error("{} is {}; it must be ROPEKIT_F32, ROPEKIT_F16 or ROPEKIT_BF16", name,
                        dtype);
}

inline Status read_input(const ropekit_view& in, TensorArgs& args) {
  ROPEKIT_TRY(check_float_type("dtype", in.dtype));
  args = {in.data, {}, static_cast<DType>(in.dtype)};
  return read_layout("a view", in, args.in_layout);
}

inline Status read_norm(const ropekit_tensor& tensor, TensorArgs& args) {
  ROPEKIT_TRY(check_enum("norm", tensor.norm, ROPEKIT_NO_NORM, ROPEKIT_PROJECTION_NORM));
  const ropekit_array& weight = tensor.norm_weight;
  if (tensor.norm == ROPEKIT_NO_NORM) {
    ROPEKIT_TRY(refuse_unused(is_set(weight), "norm_weight", "norm is not"));
    ROPEKIT_TRY(refuse_unused(tensor.norm_plus_one != 0, "norm_plus_one", "norm is not"));
    return refuse_unused(!detail::is_zero(tensor.norm_epsilon), "norm_epsilon", "norm is not");
  }
  ROPEKIT_TRY(check_array("norm_weight", weight));
  const bool is_whole = tensor.norm == ROPEKIT_PROJECTION_NORM;
  args.has_norm = true;
  args.norm = {nullptr,
               detail::dense_stride(is_whole ? tensor.in.heads : 1, tensor.in.head_dim),
               tensor.norm_epsilon,
               DType::unknown,
               tensor.norm_plus_one != 0,
               is_whole};
  if (weight.count == 0) return {};
  ROPEKIT_TRY(check_float_type("the dtype of norm_weight", weight.dtype));
  args.norm.weight = weight.data;
  args.norm.size = weight.count;
  args.norm.weight_type = static_cast<DType>(weight.dtype);
  return {};
}

inline bool has_layer(const ropekit_tensor& tensor) {
  return tensor.query_of != nullptr || tensor.key_of != nullptr;
}

inline Status read_layer(const ropekit_tensor& tensor, TensorArgs& args) {
  const bool is_query = tensor.query_of != nullptr;
  ROPEKIT_TRY(refuse_unused(is_query && tensor.key_of != nullptr, "key_of", "so is query_of"));
  const bool has_norm = tensor.norm != ROPEKIT_NO_NORM || tensor.norm_plus_one != 0 ||
                        !detail::is_zero(tensor.norm_epsilon);
  ROPEKIT_TRY(
      refuse_unused(has_norm, "norm, norm_plus_one or norm_epsilon", "the layer gives the norm"));
  const ropekit_array& weight = tensor.norm_weight;
  ROPEKIT_TRY(check_array("norm_weight", weight));
  if (weight.count != 0) ROPEKIT_TRY(check_float_type("the dtype of norm_weight", weight.dtype));
  detail::set_layer(args, is_query ? detail::Role::query : detail::Role::key,
                    (is_query ? tensor.query_of : tensor.key_of)->attention,
                    {weight.data, weight.count, static_cast<DType>(weight.dtype)});
  return {};
}

inline Status read_output(const ropekit_tensor& tensor, TensorArgs& args) {
  const ropekit_view& out = tensor.out;
  if (out.dtype < 0 || out.dtype > ROPEKIT_I8) {
    return argument_error("the dtype of out is {}; it must be a storage type, or 0", out.dtype);
  }
  const detail::Scale scale = detail::scale_of(static_cast<DType>(out.dtype));
  const bool has_scales = tensor.scales.count != 0 && tensor.scales.dtype == ROPEKIT_F32;
  const bool writes_scales = scale == detail::Scale::computed;
  if ((scale == detail::Scale::given ? !has_scales : is_set(tensor.scales)) ||
      (writes_scales ? tensor.int8_scales.dtype != ROPEKIT_F32 : any_set(tensor.int8_scales))) {
    return argument_error(
        "an F8_E4M3 output needs F32 scales, an I8 one F32 int8_scales, and no other has any");
  }
  if (out.dtype == 0) {
    if (!any_set(out) && !is_set(tensor.slots)) return {};
    return argument_error("out or slots is set, but the dtype of out is not");
  }
  args.has_output = true;
  args.out_type = static_cast<DType>(out.dtype);
  args.out = {out.data};
  ROPEKIT_TRY(read_layout("out", out, args.out.layout));
  if (has_scales) {
    args.out.scales = {static_cast<float*>(const_cast<void*>(tensor.scales.data)),
                       {1, 1, tensor.scales.count, 1, 0, 0, 1},
                       0,
                       true};
  } else if (writes_scales) {
    args.out.scales = {static_cast<float*>(tensor.int8_scales.data)};
    ROPEKIT_TRY(read_layout("int8_scales", tensor.int8_scales, args.out.scales.layout));
  }
  return {};
}

inline Status read_slots(const ropekit_tensor& tensor, TensorArgs& args) {
  // A step with no tokens has no slots either, but its output is still a cache.
  args.has_slots = args.has_output && (is_set(tensor.slots) || tensor.slots.dtype != 0);
  const bool has_reserved = tensor.has_reserved_slot != 0;
  ROPEKIT_TRY(refuse_unused(tensor.reserved_slot != 0 && !has_reserved, "reserved_slot",
                            "has_reserved_slot is not"));
  if (!args.has_slots) return refuse_unused(has_reserved, "has_reserved_slot", "slots is not");
  // A count that was left out must not make every token padding.
  const Result<Integers> slots =
      (args.in_layout.tokens == 0 ? counted_integers_of : integers_of)("slots", tensor.slots);
  ROPEKIT_TRY(slots);
  args.slots = {*slots, has_reserved ? tensor.reserved_slot : -1};
  return {};
}

inline Status read_tensor(const ropekit_tensor& tensor, TensorArgs& args) {
  ROPEKIT_TRY(read_input(tensor.in, args));
  ROPEKIT_TRY(check_enum("turning", tensor.turning, ROPEKIT_AS_PLANNED, ROPEKIT_UNROTATED));
  if (tensor.rotary_offset != 0 && tensor.turning != ROPEKIT_WINDOWED) {
    return argument_error("rotary_offset is set, but turning is not ROPEKIT_WINDOWED");
  }
  args.rotary_dims = static_cast<detail::RotaryDims>(tensor.turning);
  args.rotary_offset = tensor.rotary_offset;
  ROPEKIT_TRY(has_layer(tensor) ? read_layer(tensor, args) : read_norm(tensor, args));
  ROPEKIT_TRY(read_output(tensor, args));
  return read_slots(tensor, args);
}

inline Status read_table(const ropekit_table* table, detail::TableArgs& args) {
  ROPEKIT_TRY(check_struct("table", table));
  ROPEKIT_TRY(check_enum("layout", table->layout, ROPEKIT_COS_THEN_SIN, ROPEKIT_VALUES_TWICE));
  ROPEKIT_TRY(check_float_type("the dtype of table", table->dtype));
  ROPEKIT_TRY(check_buffer("table", {table->cos, table->count, table->dtype}));
  args = {table->cos,
          table->sin,
          table->count,
          table->sin == nullptr ? 0 : table->count,
          table->rows,
          static_cast<TableLayout>(table->layout),
          static_cast<DType>(table->dtype)};
  return {};
}

// Each form reads only some members.
inline Status check_members_of_form(const ropekit_angles& angles) {
  const bool has_list = is_set(angles.list);
  const bool reads_start =
      angles.form == ROPEKIT_LEFT_PADDED ||
      (!has_list && (angles.form == ROPEKIT_IDS || angles.form == ROPEKIT_SHIFT));
  ROPEKIT_TRY(refuse_unused(angles.start != 0 && !reads_start, "start",
                            "in this form the list gives the positions"));
  ROPEKIT_TRY(refuse_unused(is_set(angles.starts) && angles.form != ROPEKIT_PACKED, "starts",
                            "form is not ROPEKIT_PACKED"));
  if (angles.form == ROPEKIT_IDS && has_list) return {};
  const char* const reason = "only a list under ROPEKIT_IDS has rows and columns";
  ROPEKIT_TRY(refuse_unused(angles.first_column != 0, "first_column", reason));
  ROPEKIT_TRY(refuse_unused(angles.columns != 0, "columns", reason));
  return refuse_unused(angles.axis_count != 0 && angles.axis_count != 1, "axis_count", reason);
}

inline Status read_positions(const ropekit_angles& angles, detail::PositionRule& rule) {
  ROPEKIT_TRY(check_enum("form", angles.form, ROPEKIT_IDS, ROPEKIT_SHIFT));
  ROPEKIT_TRY(check_members_of_form(angles));
  ropekit_array bits = angles.list;
  const bool has_ids = angles.form == ROPEKIT_IDS && is_set(bits);
  const bool is_fractional = has_ids && (bits.dtype == ROPEKIT_F32 || bits.dtype == ROPEKIT_F64);
  if (is_fractional) bits.dtype = bits.dtype == ROPEKIT_F32 ? ROPEKIT_I32 : ROPEKIT_I64;
  const Result<Integers> list = counted_integers_of("list", bits);
  ROPEKIT_TRY(list);
  // A single length has no sequences, and so no starts to count.
  const Result<Integers> starts =
      (list->size() == 1 ? counted_integers_of : integers_of)("starts", angles.starts);
  ROPEKIT_TRY(starts);
  switch (angles.form) {
    case ROPEKIT_OFFSETS: rule = Positions::offsets(*list).rule(); break;
    case ROPEKIT_LEFT_PADDED: rule = Positions::left_padded(*list, angles.start).rule(); break;
    case ROPEKIT_PACKED: rule = Positions::packed(*list, *starts).rule(); break;
    case ROPEKIT_SHIFT:
      rule = is_set(bits) ? Positions::ids(*list).rule() : detail::constant_rule(angles.start);
      break;
    default:
      rule =
          (has_ids ? Positions::axes(*list, angles.axis_count == 0 ? 1 : angles.axis_count,
                                     angles.first_column, angles.columns == 0 ? -1 : angles.columns)
                   : Positions::start(angles.start))
              .rule();
      rule.is_fractional = is_fractional;
  }
  return {};
}

// A caller's struct may end before `made_for`, and its rotation then gives no positions.
ROPEKIT_HOT Status check_rotation(const ropekit_rotation* rotation) {
  return check_struct("rotation", rotation, offsetof(ropekit_rotation, made_for));
}

ROPEKIT_HOT Status read_rotation(const ropekit_rotation* rotation, AngleSource& source) {
  ROPEKIT_TRY(check_rotation(rotation));
  if (rotation->plan == nullptr) {
    return argument_error("the rotation is empty; create it with ropekit_make_rotation");
  }
  const detail::RotaryArgs rotary = detail::rotary_args_of(*rotation->plan->plans);
  std::int64_t floats = 0;
  const int64_t batch = rotation->batch == 0 ? 1 : rotation->batch;
  if (detail::product_overflows(batch, rotation->tokens, floats) ||
      detail::product_overflows(floats, detail::row_floats(rotary.width), floats) ||
      floats > rotation->count || (floats > 0 && rotation->storage == nullptr)) {
    return argument_error("the storage of the rotation is null, or too small for its tokens");
  }
  const uint64_t origin =
      detail::origin_of(rotation->plan->plans, static_cast<int64_t>(rotation->plan->count));
  source = AngleSource(detail::rotation_in(rotation->storage, rotation->count, rotary, origin,
                                           batch, rotation->tokens));
  // The positions follow the rows that were made, so a call for fewer tokens cannot find them.
  if (rotation->size < sizeof *rotation || rotation->made_for != batch * rotation->tokens) {
    source.stored.has_positions = false;
  }
  return {};
}

ROPEKIT_HOT AngleSource source_of(const ropekit_plan& plan, const detail::PositionRule& rule) {
  AngleSource source(AngleSource::Kind::plan, *plan.plans, rule);
  source.has_checked_plan = plan.has_checked_plan;
  return source;
}

inline Status read_angles(const ropekit_angles* angles, AngleSource& source) {
  using Kind = AngleSource::Kind;
  ROPEKIT_TRY(check_struct("angles", angles));
  const bool is_shift = angles->form == ROPEKIT_SHIFT;
  const bool has_indices = is_set(angles->plan_indices);
  if (int{is_shift} + int{has_indices} + int{angles->table != nullptr} > 1 ||
      (angles->plan != nullptr) == (angles->rotation != nullptr)) {
    return argument_error(
        "angles needs a plan or a rotation, and at most one of a shift, plan_indices and a table");
  }
  if (angles->rotation != nullptr) {
    const bool has_more = (angles->form | angles->start | angles->axis_count |
                           angles->first_column | angles->columns) != 0 ||
                          is_set(angles->list) || is_set(angles->starts) || has_indices ||
                          angles->table != nullptr;
    ROPEKIT_TRY(refuse_unused(has_more, "start, form, a list or another member of angles",
                              "a rotation holds its positions already"));
    return read_rotation(angles->rotation, source);
  }
  if (!has_indices) ROPEKIT_TRY(one_plan(angles->plan));
  detail::PositionRule rule;
  ROPEKIT_TRY(read_positions(*angles, rule));
  source = source_of(*angles->plan, rule);
  if (is_shift) source.kind = Kind::shift;
  if (angles->table != nullptr) {
    source.kind = Kind::table;
    source.table = {};
    return read_table(angles->table, source.table);
  }
  if (!has_indices) return {};
  const Result<Integers> indices = counted_integers_of("plan_indices", angles->plan_indices);
  ROPEKIT_TRY(indices);
  source.kind = Kind::plan_by_sequence;
  source.plan_count = static_cast<std::int64_t>(angles->plan->count);
  source.plan_indices = *indices;
  return {};
}

// The stored positions mark a rotation's padding, and a call for other tokens cannot find them. A
// struct that ends before `made_for` has no padding, since ropekit_make_rotation refuses it.
inline Status check_made_for(const ropekit_rotation& rotation, const detail::RotationArgs& stored) {
  const std::int64_t tokens = stored.batch * stored.tokens;
  if (rotation.size < sizeof rotation || rotation.made_for == tokens) return {};
  return argument_error(
      "the rotation was made for {} tokens; to write a cache, make it for these {}",
      rotation.made_for, tokens);
}

// A Call with the arguments that it points to.
struct ReadCall {
  AngleSource source;
  TensorArgs tensors[max_tensors];
  detail::Call call{source};
};

inline Status read_call(const ropekit_angles* angles, const ropekit_tensor* tensors, int32_t count,
                        ReadCall& read) {
  ROPEKIT_TRY(read_angles(angles, read.source));
  ROPEKIT_TRY(check_enum("count", count, 1, max_tensors));
  const auto add = [&](const ropekit_tensor& tensor) -> Status {
    const bool may_be_normed = tensor.norm != ROPEKIT_NO_NORM || has_layer(tensor);
    if (may_be_normed && read.source.kind == AngleSource::Kind::shift) {
      return argument_error("a shift takes no norm or layer, which cached keys have had already");
    }
    TensorArgs& own = read.tensors[read.call.count];
    read.call.add(own);
    ROPEKIT_TRY(read_tensor(tensor, own));
    if (!own.has_slots || angles->rotation == nullptr) return {};
    return check_made_for(*angles->rotation, read.source.stored);
  };
  return for_each_struct("tensors", tensors, count, add, offsetof(ropekit_tensor, query_of));
}

}  // namespace ropekit::c
