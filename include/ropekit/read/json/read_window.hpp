// The width of a head, and which of its dims turn.
#pragma once

#include <cstddef>
#include <string>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/read/json/block.hpp"

namespace ropekit::detail::config {

inline constexpr std::string_view heads_keys = "num_attention_heads n_head n_heads num_heads";

inline int divide_among_heads(const Field& hidden, const Field& heads, const Sizes& defaults,
                              int widening = 1) {
  constexpr int limit = 1 << 24;
  const int width = widening * hidden.integer_or(defaults.hidden, 1, limit) /
                    heads.integer_or(defaults.heads, 1, limit);
  if (width >= 2 && width <= max_head_dim) return width;
  hidden.report().fail(ErrorCode::invalid_config,
                       message("{} / {} gives a head_dim of {}; it must be from 2 to {}",
                               hidden.path(), heads.path(), width, max_head_dim));
  return 2;
}

inline int read_latent_width(const TextModel& model) {
  const Window& window = model.family->window;
  return model.config.any(window.width_key).integer_or(window.width, 2, max_head_dim);
}

inline AxisBlocks read_blocks(const TextModel& model) {
  const AxisRule& rule = model.family->axes;
  const Field list = model.config[rule.key];
  const std::size_t size = list ? list.list_size(1, max_axes) : 0;
  AxisBlocks blocks;
  for (std::size_t axis = 0; axis < max_axes; ++axis) {
    blocks.dims[axis] = !list         ? rule.sections[axis]
                        : axis < size ? list.at(axis).integer(2, max_head_dim)
                                      : 0;
  }
  return blocks;
}

inline int read_head_dim(const TextModel& model, Layer kind) {
  const Family& family = *model.family;
  const Field& config = model.config;
  if (family.window.place == Window::latent) {
    return config.any(family.window.unrotated_key)
               .integer_or(family.window.unrotated, 0, max_head_dim) +
           read_latent_width(model);
  }
  if (family.axes.layout == AxisRule::blocks && family.head_dim == 0 && family.sizes.hidden == 0) {
    const auto [a, b, c, d] = read_blocks(model).dims;
    return a + b + c + d;
  }
  if (kind == Layer::global && family.global_head_dim > 0 && !config["per_layer_config"]) {
    return config["global_head_dim"].integer_or(family.global_head_dim, 2, max_head_dim);
  }
  const Field given = config.any(family.head_dim_key);
  if (given || family.head_dim > 0) return given.integer_or(family.head_dim, 2, max_head_dim);
  return divide_among_heads(family.hidden_key == Family{}.hidden_key
                                ? config.agreed(family.hidden_key)
                                : config.any(family.hidden_key),
                            config.agreed(heads_keys) | config["decoder_num_attention_heads"],
                            family.sizes, model.has(Quirk::double_width) ? 2 : 1);
}

// A top-level value that may be a list over the layers.
inline Field at_layer(const TextModel& model, const Field& field, std::size_t layer) {
  if (!model.has(Quirk::layer_lists) || !field.is_list()) return field;
  field.mark_consumed();
  return field.at(layer);
}

inline int share_of(int head_dim, double fraction) {
  return static_cast<int>((Real(fraction) * head_dim).value);
}

inline int read_partial_width(const TextModel& model, const Block& block, Layer kind,
                              std::size_t layer, int head_dim) {
  const Window& window = model.family->window;
  Field fraction = block["partial_rotary_factor"];
  if (!fraction) fraction = at_layer(model, model.config.any(window.fraction_key), layer);
  if (fraction) return share_of(head_dim, fraction.number(0, 1));
  const Field width = model.config[window.width_key];
  if (width || window.width > 0) return width.integer_or(window.width, 2, head_dim);
  const bool has_own = kind == Layer::local && window.local_fraction > 0;
  return share_of(head_dim, has_own ? window.local_fraction : window.fraction);
}

// Sets the window of a spec that has its head_dim.
inline void read_window(const TextModel& model, const Block& block, Layer kind, std::size_t layer,
                        Spec& spec) {
  const Window::Place place = model.family->window.place;
  // The proportional scheme spans the head, and takes the fraction for itself.
  if (place == Window::latent) {
    spec.rotary_dim = read_latent_width(model);
  } else if (place == Window::whole || block.is_proportional()) {
    spec.rotary_dim = spec.head_dim;
  } else {
    spec.rotary_dim = read_partial_width(model, block, kind, layer, spec.head_dim);
  }
  if (place == Window::latent || place == Window::back) {
    spec.rotary_offset = spec.head_dim - spec.rotary_dim;
  }
  if (spec.rotary_dim >= 2 && spec.rotary_dim % 2 == 0 && spec.rotary_dim <= spec.head_dim) return;
  model.config.report().fail(
      ErrorCode::invalid_config,
      message("a head_dim of {}{} gives a rotary_dim of {}; it must be even, from 2 to head_dim",
              spec.head_dim,
              spec.rotary_dim == spec.head_dim ? "" : " with its partial_rotary_factor or width",
              spec.rotary_dim));
}

}  // namespace ropekit::detail::config
