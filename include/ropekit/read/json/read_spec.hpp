// The Spec of one kind of layer, with the caller's overrides and policy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/read/json/read_axes.hpp"
#include "ropekit/read/json/read_scaling.hpp"
#include "ropekit/read/json/read_window.hpp"

namespace ropekit::detail::config {

struct LayerKind {
  Layer kind;
  Block block;
  bool takes_overrides = true;
};

inline double read_theta(const TextModel& model, const LayerKind& layers, std::size_t layer) {
  const Family& family = *model.family;
  const Block& block = layers.block;
  const Field inner =
      (model.has(Quirk::compressed) ? block.base["rope_theta"] : block["rope_theta"]);
  const bool has_own = layers.kind == Layer::local && family.local_theta.value > 0;
  const Theta& theta = has_own ? family.local_theta : family.theta;
  const Field own = model.config[theta.key.substr(0, theta.key.find(' '))];
  if (theta.beats_block && own && !block.is_per_type) return own.positive();
  // A null may stand for no RoPE, for another layer's theta or for the default.
  const Field stated = model.config.any("rope_scaling rope_parameters") ? inner : own;
  if (inner.is_null() || (own.is_null() && !stated && !model.config.any(theta.key))) {
    (inner.is_null() ? inner : own)
        .doubt(message("which has no meaning for {}", model.title()), Override::theta);
  }
  if (inner || family.blocks == Blocks::per_type) return inner.positive();

  const Field outer = at_layer(model, model.config.any(theta.key), layer);
  const Field attention = model.config[model.has(Quirk::attention_theta) ? "attn_config" : ""];
  const Field given = outer | attention["rope_theta"];
  if (!given && theta.is_disputed) {
    own.report().doubt(own.path() + " is missing, and engines differ in its default",
                       {.setting = Override::theta});
  }
  return given ? given.positive() : theta.value;
}

inline Pairing read_pairing(const TextModel& model) {
  // Only configs that were written for vLLM and SGLang have this key.
  if (const Field neox = model.config.any("rope_is_neox_style is_neox_style")) {
    return neox.flag() ? Pairing::half : Pairing::adjacent;
  }
  const Field is_adjacent = model.config[model.family->adjacent_key];
  if (!is_adjacent) return model.family->pairing;
  return is_adjacent.flag() ? Pairing::adjacent : Pairing::half;
}

// Blames `source` if the spec makes no plan.
inline void check_spec(const Spec& spec, const Field& source) {
  if (const Status made = fill_plan(spec, 0, *std::make_unique<Plan>()); !made) {
    source.report().fail(ErrorCode::invalid_config,
                         message("{}: {}", source.path(), made.error().message));
  }
}

// Sets the config's scaling, and checks it against the rest of the spec.
inline void scale_as_configured(const TextModel& model, const Block& block, Spec& spec) {
  read_scaling(model, block, spec);
  if (model.family->own_scaling != nullptr && spec.scaling.holds<Unscaled>()) {
    model.family->own_scaling(model.config, spec);
  }
  const std::string name = scheme_name(spec.scaling);
  if (name == "default" || !model.config.report().status()) return;
  const Field fraction = block["partial_rotary_factor"] | model.config["partial_rotary_factor"];
  if (model.family->window.place == Window::whole && name != "proportional" && fraction &&
      fraction.number(0, 1) < 1) {
    fraction.refuse(
        message("1 with {} scaling, since \"{}\" turns the whole head", name, model.type),
        ErrorCode::unsupported);
  }
  check_spec(spec, block.whole());
}

// So that keys that were set aside on purpose are not reported one by one as well.
inline void set_aside_scaling(const Block& block) {
  for (const Field& object : {block.overrides, block.base}) {
    if (!object.is_object()) continue;
    for (const auto& member : object.json().items()) {
      if (!member.key().starts_with("mrope_")) object[member.key()].mark_consumed();
    }
  }
}

ROPEKIT_COLD inline void fall_back_to_unscaled(const Block& block, Spec& spec) {
  Report& report = block.base.report();
  const Status fault = report.take_status();
  const Field type = block.type();
  report.doubt(message("using unscaled RoPE, because {}", fault.error().message), {},
               "scheme " + lower_case(type.shown()));
  spec.scaling = Unscaled{};
  spec.divisors.size = 0;
  set_aside_scaling(block);
}

// The same for the keys with which a family spells a scaling of its own.
inline void set_aside_own_scaling(const TextModel& model, const Spec& spec) {
  if (model.family->own_scaling == nullptr) return;
  Report& report = model.config.report();
  Report before = report;
  model.family->own_scaling(model.config, *std::make_unique<Spec>(spec));
  report = std::move(before);
}

inline void override_scaling(const Block& block, const Scaling& scaling, Spec& spec) {
  const Field type = block.type();
  if (block.is_proportional() && scheme_name(scaling) != "proportional") {
    type.report().fail(ErrorCode::invalid_argument,
                       message("{} is proportional, which stops some pairs; a {} override would "
                               "turn them",
                               type.path(), scheme_name(scaling)));
  }
  spec.scaling = scaling;
  set_aside_scaling(block);
}

// Latent attention multiplies its softmax scale by the square of YaRN's g(mscale_all_dim).
inline double read_softmax_multiplier(const Block& block, const Scaling& scaling,
                                      bool is_configured) {
  double mscale = scheme_value(scaling, "mscale_all_dim");
  const Field given = block["mscale_all_dim"];
  if (is_configured && given && scheme_name(scaling) != "default") mscale = given.number(0, 1e18);
  const Real gain = Scheme<Yarn>::magnitude(scheme_value(scaling, "factor"), mscale);
  return (gain * gain).value;
}

// Dual chunk attention keeps true distances within its first chunk_size tokens, and scales no
// score within the original length. Returns 0 for a model without it.
inline std::int64_t read_plain_length(const Field& chunks) {
  chunks.mark_consumed();
  if (!chunks || (chunks.is_object() && chunks.size() == 0)) return 0;
  const auto size = chunks["chunk_size"].integer<std::int64_t>(1, max_sequence_length);
  const auto overlap = chunks["local_size"].integer_or<std::int64_t>(0, 0, size - 1);
  const auto original = chunks["original_max_position_embeddings"].integer_or<std::int64_t>(
      0, 0, max_sequence_length);
  return min(min(size, 2 * (size - overlap)), original > 0 ? original : size);
}

// Fills a default Spec. One has 20 KB, so the reader keeps them on the heap.
inline void read_spec(const TextModel& model, const LayerKind& layers, std::size_t layer,
                      int head_dim, const LoadOptions& options, Spec& spec) {
  const Block& block = layers.block;
  const Report& report = model.config.report();
  spec.head_dim = head_dim;
  spec.theta = read_theta(model, layers, layer);
  spec.pairing = read_pairing(model);
  spec.numerics = options.numerics;
  spec.reversed = model.has(Quirk::reversed);
  spec.max_length = read_plain_length(model.config["dual_chunk_attention_config"]);
  read_window(model, block, layers.kind, layer, spec);
  if (!report.status()) return;

  const bool is_overridden = options.scaling && layers.takes_overrides;
  if (is_overridden) {
    set_aside_own_scaling(model, spec);
    override_scaling(block, *options.scaling, spec);
  } else if (!block.is_scaled) {
    set_aside_scaling(block);
  } else {
    scale_as_configured(model, block, spec);
    if (!report.status() && options.policy == Policy::lenient) fall_back_to_unscaled(block, spec);
  }
  read_axes(model, block, spec);
  if (model.family->window.place == Window::latent) {
    spec.softmax_multiplier = read_softmax_multiplier(block, spec.scaling, !is_overridden);
  }
  if (model.family->adjust != nullptr && report.status()) model.family->adjust(model.config, spec);
}

}  // namespace ropekit::detail::config
