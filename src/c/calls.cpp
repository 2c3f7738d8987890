// The C interface: the kernels.
#include <cstddef>

#include "one_token.hpp"
#include "read_call.hpp"
#include "ropekit/dispatch.hpp"

struct ropekit_call {
  ropekit::PreparedCall prepared;
};

using namespace ropekit;
using namespace ropekit::c;

// This is out of line, so that the short cut pays nothing for its frame.
ROPEKIT_NOINLINE static int32_t read_and_run(const ropekit_angles* angles,
                                             const ropekit_tensor* tensors, int32_t count,
                                             Part part, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ReadCall read;
    ROPEKIT_TRY(read_call(angles, tensors, count, read));
    return detail::dispatch_call(read.call, part);
  });
}

ROPEKIT_EACH_TOKEN int32_t ropekit_run(const ropekit_angles* angles, const ropekit_tensor* tensors,
                                       int32_t count, int32_t part, int32_t parts,
                                       ropekit_error* error) {
  if (took_short_cut(angles, tensors, count, part_of(part, parts))) return ROPEKIT_OK;
  return read_and_run(angles, tensors, count, part_of(part, parts), error);
}

int32_t ropekit_prepare(const ropekit_angles* angles, const ropekit_tensor* tensors, int32_t count,
                        ropekit_call** call, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ReadCall read;
    ROPEKIT_TRY(read_call(angles, tensors, count, read));
    ROPEKIT_TRY(check_given("call", call));
    const Result<PreparedCall> prepared = detail::DispatchBackEnd::prepare_call(read.call);
    ROPEKIT_TRY(prepared);
    *call = new ropekit_call{*prepared};
    return {};
  });
}

int32_t ropekit_run_prepared(const ropekit_call* call, int32_t part, int32_t parts,
                             ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_given("call", call));
    return call->prepared.run(part_of(part, parts));
  });
}

void ropekit_free_call(ropekit_call* call) { delete call; }

int32_t ropekit_apply(const ropekit_plan* plan, const ropekit_positions* positions,
                      const ropekit_view* q, const ropekit_view* k, int32_t part, int32_t parts,
                      ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(one_plan(plan));
    ROPEKIT_TRY(check_given("positions", positions));
    ROPEKIT_TRY(check_given("q", q));
    const bool has_ids = positions->id_count != 0 || positions->ids != nullptr;
    const int axes = positions->axes == 0 ? 1 : positions->axes;
    ROPEKIT_TRY(
        refuse_unused(has_ids && positions->start != 0, "start", "ids gives the positions"));
    ROPEKIT_TRY(refuse_unused(!has_ids && axes != 1, "axes", "there are no ids"));
    const AngleSource source =
        source_of(*plan, (has_ids ? Positions::axes({positions->ids, positions->id_count}, axes)
                                  : Positions::start(positions->start))
                             .rule());
    DenseToken tokens[2];
    if (detail::has_first_token(part_of(part, parts)) && find_dense_token(*q, tokens[0]) &&
        (k == nullptr || find_dense_token(*k, tokens[1])) &&
        detail::active_kernels().rotate_one_token(source, tokens, k == nullptr ? 1 : 2)) {
      return {};
    }
    TensorArgs args[2];
    detail::Call call(source);
    for (const ropekit_view* const view : {q, k}) {
      if (view == nullptr) continue;
      ROPEKIT_TRY(read_input(*view, args[call.count]));
      call.add(args[call.count]);
    }
    return detail::check_and_dispatch(call, part_of(part, parts));
  });
}

int32_t ropekit_make_rotation(const ropekit_angles* angles, ropekit_rotation* rotation,
                              int32_t part, int32_t parts, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    AngleSource source;
    ROPEKIT_TRY(read_angles(angles, source));
    ROPEKIT_TRY(check_given("the plan of angles", angles->plan));
    ROPEKIT_TRY(check_rotation(rotation));
    const int64_t batch = rotation->batch == 0 ? 1 : rotation->batch;
    // Without `made_for`, no call could find the positions that mark the padding.
    if (rotation->size < sizeof *rotation && source.positions.list.size() > 0 &&
        rotation->tokens > 0 && detail::is_packed_padding(source.positions, rotation->tokens - 1)) {
      return argument_error("packed lengths that end early need a rotation that has made_for");
    }
    ROPEKIT_TRY(check_buffer("storage", {rotation->storage, rotation->count, ROPEKIT_F32}));
    ROPEKIT_TRY(detail::active_kernels().make_rotation(
        source, batch, rotation->tokens,
        {rotation->storage, static_cast<std::size_t>(rotation->count)}, part_of(part, parts)));
    if (part != 0) return {};
    rotation->plan = angles->plan;
    if (rotation->size >= sizeof *rotation) rotation->made_for = batch * rotation->tokens;
    return {};
  });
}

int32_t ropekit_fill_table(const ropekit_angles* angles, const ropekit_table* table, int32_t part,
                           int32_t parts, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    AngleSource source;
    ROPEKIT_TRY(read_angles(angles, source));
    if (source.kind != AngleSource::Kind::plan) {
      return argument_error("a table is filled from one plan and its positions");
    }
    detail::TableArgs args;
    ROPEKIT_TRY(read_table(table, args));
    return detail::active_kernels().fill_table(source, args, part_of(part, parts));
  });
}
