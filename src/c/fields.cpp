// The C interface: what a caller reads of the library, a model and a plan.
#include <algorithm>
#include <cstddef>
#include <cstring>

#include "arguments.hpp"
#include "ropekit/call/angles.hpp"
#include "ropekit/core/version.hpp"
#include "ropekit/interop/mlx.hpp"

using namespace ropekit;
using namespace ropekit::c;

const char* ropekit_version() { return version; }

int32_t ropekit_read_model(const ropekit_model* model, ropekit_model_fields* fields,
                           ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_given("model", model));
    ROPEKIT_TRY(check_struct("fields", fields));
    const Model& m = model->model;
    *fields = {fields->size, m.model_type.c_str(), m.trained_length, fingerprint(m)};
    return {};
  });
}

int32_t ropekit_read_plan(const ropekit_plan* plan, ropekit_plan_fields* fields,
                          ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(one_plan(plan));
    ROPEKIT_TRY(check_struct("fields", fields, offsetof(ropekit_plan_fields, phase_whole)));
    const Plan& p = *plan->plans;
    const ropekit_plan_fields whole{fields->size,
                                    p.head_dim,
                                    p.rotary_offset,
                                    p.rotary_dim,
                                    static_cast<int32_t>(p.pairing),
                                    static_cast<int32_t>(p.numerics),
                                    p.axis_count,
                                    p.gain,
                                    p.softmax_multiplier,
                                    p.max_length,
                                    p.inv_freq,
                                    p.axis,
                                    fingerprint(p),
                                    static_cast<int64_t>(rotation_floats_per_token(p)),
                                    p.phase_whole,
                                    p.phase_fraction,
                                    plan->recipe.scheme.c_str(),
                                    plan->recipe.theta};
    std::memcpy(fields, &whole, std::min(whole.size, sizeof whole));
    return {};
  });
}

int32_t ropekit_mlx_rope(const ropekit_plan* plan, int32_t input, ropekit_mlx_arguments* arguments,
                         ropekit_error* error) {
  static_assert(ROPEKIT_MAX_PAIRS == max_pairs);
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(one_plan(plan));
    ROPEKIT_TRY(check_enum("input", input, 0, ROPEKIT_TEXT_ONLY | ROPEKIT_WINDOW_ONLY));
    ROPEKIT_TRY(check_struct("arguments", arguments));
    const Result<MlxRope> rope =
        mlx_rope(*plan->plans, {.text_only = (input & ROPEKIT_TEXT_ONLY) != 0,
                                .window_only = (input & ROPEKIT_WINDOW_ONLY) != 0});
    ROPEKIT_TRY(rope);
    const auto narrow = [](double x) { return static_cast<float>(x); };
    *arguments = {arguments->size,
                  rope->dims,
                  int32_t{rope->traditional},
                  narrow(rope->base.value_or(0)),
                  narrow(rope->scale),
                  narrow(rope->gain),
                  static_cast<int32_t>(rope->freqs.size()),
                  {}};
    std::transform(rope->freqs.begin(), rope->freqs.end(), arguments->freqs, narrow);
    return {};
  });
}
