// `ropekit plan`, and its JSON.
#include "commands.hpp"
#include "describe.hpp"
#include "json.hpp"
#include "layers.hpp"
#include "norm_names.hpp"
#include "outputs.hpp"
#include "pictures.hpp"
#include "ropekit/interop/mlx.hpp"
#include "summary.hpp"

namespace ropekit::cli {
namespace {

Json as_json(const MlxRope& rope) {
  return {{"dims", rope.dims},
          {"traditional", rope.traditional},
          {"base", rope.base ? Json(*rope.base) : Json()},
          {"scale", rope.scale},
          {"freqs", rope.base ? Json() : Json(rope.freqs)},
          {"gain", rope.gain}};
}

Json as_json(const Spec& spec, const Plan& plan) {
  const int pairs = plan.rotary_dim / 2;
  const Result<MlxRope> mlx = mlx_rope(plan);
  return {{"head_dim", plan.head_dim},
          {"rotary_offset", plan.rotary_offset},
          {"rotary_dim", plan.rotary_dim},
          {"pairing", name_of(plan.pairing)},
          {"scheme", named_scheme(spec.scaling).rope_type},
          {"theta", spec.theta},
          {"attention_factor", plan.gain},
          {"softmax_multiplier", plan.softmax_multiplier},
          {"max_length", plan.max_length < max_sequence_length ? Json(plan.max_length) : Json()},
          {"numerics", name_of(plan.numerics)},
          {"fingerprint", hex(fingerprint(plan))},
          {"inv_freq", std::vector(plan.inv_freq, plan.inv_freq + pairs)},
          {"axis_count", plan.axis_count},
          {"axis", plan.axis_count > 1 ? Json(std::vector(plan.axis, plan.axis + pairs)) : Json()},
          {"mlx", mlx ? as_json(*mlx) : Json()},
          {"mlx_error", mlx ? Json() : Json(mlx.error().message)}};
}

Json plan_as_json(const Model& model, int layer) {
  return model.spec(layer) != nullptr ? as_json(*model.spec(layer), *model.layer(layer)) : Json();
}

Json as_json(const Norm& norm) {
  if (norm.kind == Norm::Kind::none) return {};
  return {{"kind", detail::name_of(norm.kind)},
          {"epsilon", norm.epsilon},
          {"weights", detail::name_of(norm.weights)},
          {"plus_one", norm.plus_one},
          {"has_bias", norm.has_bias},
          {"whole_projection", norm.whole_projection},
          {"after_rotation", norm.after_rotation}};
}

Json as_json(const Attention& a) {
  if (a.kind == LayerKind::none) return {{"kind", detail::name_of(a.kind)}};
  const auto unless_zero = [](auto number) { return number != 0 ? Json(number) : Json(); };
  const auto [beta, period, offset] = a.query_scale;
  return {{"kind", detail::name_of(a.kind)},
          {"query_heads", a.query_heads},
          {"key_heads", a.key_heads},
          {"head_dim", a.head_dim},
          {"window", unless_zero(a.window)},
          {"is_chunked", a.is_chunked},
          {"key_layers_back", unless_zero(a.key_layers_back)},
          {"clip", unless_zero(a.clip)},
          {"query_norm", as_json(a.query_norm)},
          {"key_norm", as_json(a.key_norm)},
          {"query_scale",
           beta != 0 ? Json{{"beta", beta}, {"period", period}, {"offset", offset}} : Json()},
          {"softmax_scale", a.softmax_scale},
          {"softcap", unless_zero(a.softcap)}};
}

Json as_json(const Model& model) {
  Json layers = Json::array();
  for (const int index : model.layers()) {
    layers.push_back(index == Model::no_plan ? Json() : Json(index));
  }
  Json plans = Json::array();
  for (std::size_t i = 0; i < model.plans().size(); ++i) {
    plans.push_back(as_json(model.specs()[i], model.plans()[i]));
  }
  Json attention;
  for (int i = 0; model.attentions && i < model.layer_count(); ++i) {
    attention.push_back(as_json(*model.attention(i)));
  }
  Json mtp = Json::array();
  for (int i = 0; model.layer(mtp_layer(i)); ++i) mtp.push_back(plan_as_json(model, mtp_layer(i)));
  return {{"model_type", model.model_type},
          {"trained_length", model.trained_length > 0 ? Json(model.trained_length) : Json()},
          {"fingerprint", hex(fingerprint(model))},
          {"warnings", model.warnings},
          {"layers", layers},
          {"plans", plans},
          {"attention", attention},
          {"attention_error", model.attentions ? Json() : Json(model.attentions.error().message)},
          {"vision", plan_as_json(model, vision_layer)},
          {"indexer", plan_as_json(model, indexer_layer)},
          {"mtp", mtp}};
}

}  // namespace

Result<Output> run_plan(const Model& model, const Arguments& arguments) {
  if (arguments.svg) ROPEKIT_TRY(write_picture(arguments, draw_plans(model)));
  return Output{arguments.json ? line_of(as_json(model)) : summary_of(model)};
}

}  // namespace ropekit::cli
