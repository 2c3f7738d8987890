// The C interface: a layer's heads, norms and scales.
#include "arguments.hpp"

namespace ropekit::c {
namespace {

static_assert(static_cast<int>(LayerKind::latent) == ROPEKIT_LATENT);
static_assert(static_cast<int>(Norm::Kind::layer) == ROPEKIT_LAYER_NORM);
static_assert(static_cast<int>(Norm::Weights::per_head) == ROPEKIT_WEIGHTS_PER_HEAD);

ropekit_norm fields_of(const Norm& norm) {
  return {static_cast<int32_t>(norm.kind),
          static_cast<int32_t>(norm.weights),
          int32_t{norm.plus_one},
          int32_t{norm.has_bias},
          int32_t{norm.whole_projection},
          int32_t{norm.after_rotation},
          norm.epsilon};
}

Norm norm_of(const ropekit_norm& norm) {
  return {.kind = static_cast<Norm::Kind>(norm.kind),
          .epsilon = norm.epsilon,
          .weights = static_cast<Norm::Weights>(norm.weights),
          .plus_one = norm.plus_one != 0,
          .has_bias = norm.has_bias != 0,
          .whole_projection = norm.whole_projection != 0,
          .after_rotation = norm.after_rotation != 0};
}

}  // namespace
}  // namespace ropekit::c

using namespace ropekit;
using namespace ropekit::c;

int32_t ropekit_layer_attention(const ropekit_model* model, int32_t layer,
                                const ropekit_attention** attention, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_given("model", model));
    ROPEKIT_TRY(check_given("attention", attention));
    ROPEKIT_TRY(model->model.attention(layer));
    *attention = &model->attentions[static_cast<std::size_t>(layer)];
    return {};
  });
}

int32_t ropekit_read_attention(const ropekit_attention* attention, ropekit_attention_fields* fields,
                               ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_given("attention", attention));
    ROPEKIT_TRY(check_struct("fields", fields));
    const Attention& a = attention->attention;
    *fields = {fields->size,
               static_cast<int32_t>(a.kind),
               a.query_heads,
               a.key_heads,
               a.head_dim,
               a.window,
               int32_t{a.is_chunked},
               a.key_layers_back,
               a.clip,
               fields_of(a.query_norm),
               fields_of(a.key_norm),
               a.query_scale.beta,
               a.query_scale.period,
               a.query_scale.offset,
               a.softmax_scale,
               a.softcap};
    return {};
  });
}

int32_t ropekit_make_attention(const ropekit_attention_fields* fields,
                               ropekit_attention** attention, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_struct("fields", fields));
    ROPEKIT_TRY(check_given("attention", attention));
    const ropekit_attention_fields& f = *fields;
    const Attention made{
        .kind = static_cast<LayerKind>(f.kind),
        .query_heads = f.query_heads,
        .key_heads = f.key_heads,
        .head_dim = f.head_dim,
        .window = f.window,
        .is_chunked = f.is_chunked != 0,
        .key_layers_back = f.key_layers_back,
        .clip = f.clip,
        .query_norm = norm_of(f.query_norm),
        .key_norm = norm_of(f.key_norm),
        .query_scale = {f.query_scale_beta, f.query_scale_period, f.query_scale_offset},
        .softmax_scale = f.softmax_scale,
        .softcap = f.softcap};
    *attention = new ropekit_attention{.attention = made, .is_owned = true};
    return {};
  });
}

void ropekit_free_attention(ropekit_attention* attention) {
  if (attention != nullptr && attention->is_owned) delete attention;
}
