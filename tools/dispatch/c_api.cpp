#include "ropekit/interop/c_api.h"

#include <cstring>
#include <new>

#include "ropekit/config.hpp"
#include "ropekit/dispatch.hpp"

struct ropekit_model {
  ropekit::Model model;
};

namespace {

using ropekit::detail::argument_error;

static_assert(static_cast<int>(ropekit::ErrorCode::io) == ROPEKIT_IO);
static_assert(static_cast<int>(ropekit::DType::bf16) == ROPEKIT_BF16);
static_assert(sizeof(ropekit::Error::message) == sizeof(ropekit_error::message));

int32_t report(const ropekit::Error& error, ropekit_error* out) {
  const auto code = static_cast<int32_t>(error.code);
  if (out != nullptr) {
    out->code = code;
    std::memcpy(out->message, error.message, sizeof out->message);
  }
  return code;
}

ropekit::detail::TensorArgs args_of(const ropekit_view& v) {
  const ropekit::Layout layout{v.batch,        v.tokens,       v.heads,      v.head_dim,
                               v.batch_stride, v.token_stride, v.head_stride};
  return {v.data, layout, static_cast<ropekit::DType>(v.dtype)};
}

int32_t load(const char* path, int64_t length, ropekit_model** model, ropekit_error* error) {
  auto loaded = ropekit::load_config(path, {.sequence_length = length});
  if (!loaded) return report(loaded.error(), error);
  *model = new ropekit_model{*std::move(loaded)};
  return ROPEKIT_OK;
}

}  // namespace

int32_t ropekit_load_config(const char* path, int64_t length, ropekit_model** model,
                            ropekit_error* error) {
  if (path == nullptr || model == nullptr) {
    return report(argument_error("path and model must not be null"), error);
  }
#ifdef __cpp_exceptions
  try {
    return load(path, length, model, error);
  } catch (const std::bad_alloc&) {
    return report({ropekit::ErrorCode::io, "out of memory while reading the config"}, error);
  }
#else
  return load(path, length, model, error);
#endif
}

void ropekit_free_model(ropekit_model* model) { delete model; }

int32_t ropekit_layer_count(const ropekit_model* model) {
  return model == nullptr ? 0 : model->model.layer_count();
}

const char* ropekit_warning(const ropekit_model* model, int32_t index) {
  const auto at = static_cast<std::size_t>(index);
  if (model == nullptr || at >= model->model.warnings.size()) return nullptr;
  return model->model.warnings[at].c_str();
}

int32_t ropekit_layer_plan(const ropekit_model* model, int32_t layer, const ropekit_plan** plan,
                           ropekit_error* error) {
  if (model == nullptr || plan == nullptr) {
    return report(argument_error("model and plan must not be null"), error);
  }
  const auto found = model->model.layer(layer);
  if (!found) return report(found.error(), error);
  *plan = reinterpret_cast<const ropekit_plan*>(&*found);
  return ROPEKIT_OK;
}

int32_t ropekit_describe_plan(const ropekit_plan* plan, ropekit_plan_info* info,
                              ropekit_error* error) {
  if (plan == nullptr || info == nullptr) {
    return report(argument_error("plan and info must not be null"), error);
  }
  const auto& p = *reinterpret_cast<const ropekit::Plan*>(plan);
  *info = {p.head_dim,           p.rotary_offset, p.rotary_dim,           p.axis_count,
           p.softmax_multiplier, p.max_length,    ropekit::fingerprint(p)};
  return ROPEKIT_OK;
}

int32_t ropekit_apply(const ropekit_plan* plan, const ropekit_positions* positions,
                      const ropekit_view* q, const ropekit_view* k, int32_t part, int32_t parts,
                      ropekit_error* error) {
  if (plan == nullptr || positions == nullptr || q == nullptr) {
    return report(argument_error("plan, positions and q must not be null"), error);
  }
  for (const ropekit_view* view : {q, k}) {
    if (view != nullptr && (view->dtype < ROPEKIT_F32 || view->dtype > ROPEKIT_BF16)) {
      return report(argument_error("dtype is {}; it must be ROPEKIT_F32, ROPEKIT_F16 or "
                                   "ROPEKIT_BF16",
                                   view->dtype),
                    error);
    }
  }
  const bool has_ids = positions->id_count != 0 || positions->ids != nullptr;
  const auto where =
      has_ids ? ropekit::Positions::axes({positions->ids, positions->id_count}, positions->axes)
              : ropekit::Positions::start(positions->start);
  const ropekit::Angles angles(*reinterpret_cast<const ropekit::Plan*>(plan), where);
  const ropekit::detail::TensorArgs tensors[] = {args_of(*q), args_of(k == nullptr ? *q : *k)};
  ropekit::detail::Call call(angles.source());
  for (int i = 0; i < (k == nullptr ? 1 : 2); ++i) call.add(tensors[i]);
  const ropekit::Status status = ropekit::detail::dispatch_call(call, {part, parts});
  return status ? int32_t{ROPEKIT_OK} : report(status.error(), error);
}
