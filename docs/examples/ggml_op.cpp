// ropekit as a ggml op, from C++17. Make `plan` once, with ropekit_ggml_plan or from a model.
#include <ggml.h>
#include <ropekit/interop/c_api.h>

static ropekit_view view_of(const ggml_tensor* x) {
  const int32_t dtype = x->type == GGML_TYPE_F32    ? ROPEKIT_F32
                        : x->type == GGML_TYPE_F16  ? ROPEKIT_F16
                        : x->type == GGML_TYPE_BF16 ? ROPEKIT_BF16
                                                    : -1;
  const auto stride = [&](int i) {
    return static_cast<int64_t>(dtype == ROPEKIT_F32 ? x->nb[i] / 4 : x->nb[i] / 2);
  };
  return {x->data, dtype, x->ne[3], x->ne[2], x->ne[1], x->ne[0], stride(3), stride(2), stride(1)};
}

static void rotate(ggml_tensor* out, const ggml_tensor* x, const ggml_tensor* positions, int thread,
                   int threads, void* plan) {
  if (x->ne[1] * x->ne[2] * x->ne[3] == 0) return;
  ropekit_angles angles{};
  angles.size = sizeof angles;
  angles.plan = static_cast<const ropekit_plan*>(plan);
  angles.list = {positions->data, positions->ne[0], ROPEKIT_I32};
  angles.axis_count = static_cast<int32_t>(positions->ne[0] / x->ne[2]);
  ropekit_tensor tensor{};
  tensor.size = sizeof tensor;
  tensor.in = view_of(x);
  if (out->data != x->data) tensor.out = view_of(out);  // ggml may reuse the input's memory
  ropekit_error error;
  if (ropekit_run(&angles, &tensor, 1, thread, threads, &error)) GGML_ABORT("%s", error.message);
}

// In place of ggml_rope_ext and ggml_rope_multi. `plan` must outlive the graph.
ggml_tensor* rope(ggml_context* context, ggml_tensor* x, ggml_tensor* positions,
                  ropekit_plan* plan) {
  GGML_ASSERT(x->nb[0] == ggml_type_size(x->type) && positions->type == GGML_TYPE_I32);
  return ggml_map_custom2(context, x, positions, rotate, GGML_N_TASKS_MAX, plan);
}
