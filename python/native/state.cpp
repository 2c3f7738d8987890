#include "state.hpp"

#include <nlohmann/json.hpp>

#include "errors.hpp"

namespace ropekit {

// nlohmann_json finds all of these by argument-dependent lookup, so they stand beside their types.

using Json = nlohmann::json;

// NOLINTBEGIN: these macros' code is not ours.
NLOHMANN_JSON_SERIALIZE_ENUM(Pairing, {{Pairing::half, "half"}, {Pairing::adjacent, "adjacent"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Numerics,
                             {{Numerics::exact, "exact"}, {Numerics::transformers, "transformers"}})
NLOHMANN_JSON_SERIALIZE_ENUM(LayerKind, {{LayerKind::none, "none"},
                                         {LayerKind::full, "full"},
                                         {LayerKind::sliding, "sliding"},
                                         {LayerKind::latent, "latent"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Norm::Kind, {{Norm::Kind::none, "none"},
                                          {Norm::Kind::rms, "rms"},
                                          {Norm::Kind::layer, "layer"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Norm::Weights, {{Norm::Weights::none, "none"},
                                             {Norm::Weights::shared, "shared"},
                                             {Norm::Weights::per_head, "per_head"}})
// NOLINTEND

inline void to_json(Json& json, const PairValues& list) {
  json = std::vector<double>(list.values, list.values + std::min(list.size, max_pairs));
}
inline void from_json(const Json& json, PairValues& list) {
  for (const Json& value : json) list.push_back(value.get<double>());
}

// NOLINTBEGIN: these macros' code is not ours.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sectioned, time, height, width)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interleaved, time, height, width)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AxisBlocks, dims)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ListedAxes, count, axis, frequency)
// NOLINTEND

namespace detail {

// A layout is stored as its place in AxisLayout's list, and then its members.
inline void to_json(Json& json, const AxisLayout& axes) {
  int index = 0;
  AxisLayout::for_each_type([&]<class T>(const T& /*layout*/) {
    if (axes.holds<T>()) json["index"] = index;
    ++index;
  });
  axes.visit([&]<class T>(const T& layout) {
    if constexpr (!std::is_empty_v<T>) json["members"] = layout;
  });
}

inline void from_json(const Json& json, AxisLayout& axes) {
  int index = 0;
  AxisLayout::for_each_type([&]<class T>(T layout) {
    if (json.at("index").get<int>() != index++) return;
    if constexpr (!std::is_empty_v<T>) json.at("members").get_to(layout);
    axes = layout;
  });
}

// A scheme is stored as make_scaling takes it.
inline void to_json(Json& json, const Scaling& scaling) {
  const NamedScheme scheme = named_scheme(scaling);
  json = {{"rope_type", scheme.rope_type}, {"members", Json::object()}};
  for (const auto& [key, member] : scheme.members) {
    json["members"][key] = std::visit(
        []<class T>(const T& value) {
          if constexpr (std::is_arithmetic_v<T>) {
            return std::vector{static_cast<double>(value)};
          } else {
            return value;
          }
        },
        member);
  }
}

inline void from_json(const Json& json, Scaling& scaling) {
  scaling = python::value_of(make_scaling(json.at("rope_type"), json.at("members")));
}

}  // namespace detail

// NOLINTBEGIN: these macros' code is not ours.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Spec, head_dim, theta, pairing, scaling, axes, rotary_dim,
                                   rotary_offset, numerics, reversed, softmax_multiplier, gain,
                                   divisors, max_length)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Norm, kind, epsilon, weights, plus_one, has_bias,
                                   whole_projection, after_rotation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(QueryScale, beta, period, offset)
// `plan_origin` is left out, since here a layer is never parted from its plan.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Attention, kind, query_heads, key_heads, head_dim, window,
                                   is_chunked, key_layers_back, clip, query_norm, key_norm,
                                   query_scale, softmax_scale, softcap)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MultimodalRules, video_time, spatial_merge_size,
                                   tokens_per_second, image_token_id, video_token_id,
                                   temporal_merge_size, video_start_token_id, video_end_token_id,
                                   audio_token_id, audio_start_token_id, seconds_per_chunk,
                                   audio_window, image_start_id, image_end_id, slice_start_id,
                                   slice_end_id, newline_id)
// NOLINTEND

namespace python {
namespace {

constexpr int format_version = 1;

template <class T>
Json json_or_null(const T& maybe) {
  return maybe ? Json(*maybe) : Json();
}

template <class T>
std::optional<T> optional_from(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<T>());
}

std::string versioned(Json json) {
  json["version"] = format_version;
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

template <class Read>
auto read_versioned(const std::string& text, const Read& read) {
  try {
    const Json json = Json::parse(text);
    if (json.at("version") != format_version) {
      throw Refusal("this model or layer was stored by a later ropekit; load its config again");
    }
    return read(json);
  } catch (const Json::exception& error) {
    throw Refusal(std::string("this stored model or layer is damaged: ") + error.what());
  }
}

int unrotated_head_dim(const Model& model) {
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (model.spec(layer) == nullptr) return model.layer(layer)->head_dim;
  }
  return no_rope.head_dim;
}

ModelState read_model(const Json& json) {
  ModelState state{.model = {}, .length = json.at("length")};
  Model& model = state.model;
  static_cast<ModelPlans&>(model) = value_of(ModelPlans::make(
      json.at("specs"), json.at("layers"), state.length, json.at("unrotated_head_dim")));
  for (const Json& other : json.at("other_layers")) {
    const std::optional<Spec> spec = optional_from<Spec>(other.at("spec"));
    require(model.set_other_layer(other.at("number"), spec ? &*spec : nullptr, state.length));
  }
  json.at("model_type").get_to(model.model_type);
  json.at("warnings").get_to(model.warnings);
  json.at("trained_length").get_to(model.trained_length);
  json.at("is_gguf").get_to(model.is_gguf);
  json.at("query_heads").get_to(model.query_heads);
  json.at("key_heads").get_to(model.key_heads);
  model.multimodal = optional_from<MultimodalRules>(json.at("multimodal"));
  model.vision = optional_from<Spec>(json.at("vision"));
  model.source_pairing = optional_from<Pairing>(json.at("source_pairing"));
  if (const Json& attentions = json.at("attentions"); attentions.size() == model.layers().size()) {
    model.attentions = attentions.get<std::vector<Attention>>();
  } else {
    const std::string reason = json.at("attention_error");
    model.attentions = detail::make_error(ErrorCode::unsupported, "{}", reason.c_str());
  }
  return state;
}

}  // namespace

std::string text_of(const LayerState& layer) {
  return versioned({{"spec", json_or_null(layer.spec)},
                    {"head_dim", layer.head_dim},
                    {"length", layer.length},
                    {"attention", json_or_null(layer.attention)},
                    {"attention_error", layer.attention_error}});
}

LayerState layer_from(const std::string& text) {
  return read_versioned(text, [](const Json& json) {
    return LayerState{.spec = optional_from<Spec>(json.at("spec")),
                      .head_dim = json.at("head_dim"),
                      .length = json.at("length"),
                      .attention = optional_from<Attention>(json.at("attention")),
                      .attention_error = json.at("attention_error")};
  });
}

std::string text_of(const ModelState& state) {
  const Model& model = state.model;
  Json others = Json::array();
  for (const int number : model.other_layers()) {
    others.push_back({{"number", number}, {"spec", json_or_null(model.spec(number))}});
  }
  return versioned({{"length", state.length},
                    {"specs", model.specs()},
                    {"layers", model.layers()},
                    {"unrotated_head_dim", unrotated_head_dim(model)},
                    {"other_layers", others},
                    {"model_type", model.model_type},
                    {"warnings", model.warnings},
                    {"trained_length", model.trained_length},
                    {"is_gguf", model.is_gguf},
                    {"query_heads", model.query_heads},
                    {"key_heads", model.key_heads},
                    {"multimodal", json_or_null(model.multimodal)},
                    {"vision", json_or_null(model.vision)},
                    {"source_pairing", json_or_null(model.source_pairing)},
                    {"attentions", json_or_null(model.attentions)},
                    {"attention_error", model.attentions ? "" : model.attentions.error().message}});
}

ModelState model_from(const std::string& text) { return read_versioned(text, read_model); }

}  // namespace python
}  // namespace ropekit
