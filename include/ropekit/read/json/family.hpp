// The columns of the family table. The defaults are Llama's conventions.
#pragma once

#include <cstdint>
#include <string_view>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/read/build.hpp"
#include "ropekit/read/enum_set.hpp"
#include "ropekit/read/json/field.hpp"

namespace ropekit::detail::config {

// What transformers assumes for a missing key. Old wrappers leave such keys out of their text
// config. Where this holds 0, the key is required.
struct Sizes {
  int hidden{}, heads{}, layers{};
  std::int64_t length{};
  int more_layers{};
};

// A number, and the top-level key that replaces it; with an empty key none does.
struct Theta {
  double value = 1e4;
  std::string_view key = "rope_theta";
  bool beats_block = false;  // the key's first spelling wins over a flat block's rope_theta
  bool is_disputed = false;  // engines differ in `value`, so the config must give one
};

// Which dims of a head turn.
struct Window {
  enum Place {
    whole,   // all, whatever partial_rotary_factor says
    front,   // the first `fraction` of them
    back,    // the last `fraction`
    latent,  // MLA: the qk_rope_head_dim that follow the qk_nope_head_dim
  };
  Place place = whole;
  double fraction = 1;
  std::string_view fraction_key = "partial_rotary_factor";
  std::string_view width_key{};  // gives the width in dims where no key gives a fraction
  int width{};                   // its default, or that of qk_rope_head_dim
  int unrotated{};               // the default of qk_nope_head_dim
  double local_fraction{};       // if local layers have another default
  std::string_view unrotated_key = "qk_nope_head_dim";
};

// Whom a block (rope_scaling or rope_parameters) serves unless it has one entry per layer type.
enum class Blocks {
  shared,           // all layers; rope_scaling replaces rope_parameters
  parameters_only,  // all layers; rope_scaling is not read
  global_only,      // all layers take its theta, but only global ones its scaling
  scale_global,     // rope_scaling is laid over the global layers' entry of rope_parameters
  scale_all,        // the same, over every entry
  per_type,         // nobody: there must be an entry for each layer type
  none,             // neither key is read
};

// Which layers rotate, and which are global (full attention) or local (sliding window).
struct LayerRule {
  // A list in the config that decides. The first four are used where there is no `layer_types`;
  // for the others `layer_types` has no say.
  enum List {
    types,             // layer types, repeated as often as needed
    attention_layers,  // the numbers of the attention layers
    local_flags,       // one flag for each layer: true is local
    compression,       // one ratio for each layer: 0 is local
    global_layers,     // the numbers of the global layers; the others are local
    skipped_layers,    // the numbers of the layers that do not rotate
    switches,          // one value for each layer: 0 does not rotate
    nope_flags,        // one flag for each layer: true does not rotate
    thetas,            // one theta for each layer: 0 does not rotate
  };
  enum Ends {
    plain,
    from_last,           // the cycle ends on the last layer
    first_global,        // where the cycle is used
    last_global,         // likewise
    last_always_global,  // whatever layer_types says
    some_global,         // the last, if the cycle gives no other
  };
  // Without a list: G for global, L for local and - for no rotation, repeated. If it is empty,
  // the family treats all layers alike; if it is "?", the config must have layer_types.
  std::string_view cycle{};
  std::string_view period_key{};  // changes the length of the cycle
  Ends ends = plain;
  bool global_rotates = true;
  std::string_view list_key{};
  List list = types;
  std::string_view nope_flags_key{};  // stands in for a missing list of switches
  std::string_view switches_key{};    // a list of switches that applies on top of all that
  void (*adjust)(const Field& config, Layers&){};  // a rule that no column can say
};

// The model rotates only if `key` has the value `on`.
struct Switch {
  std::string_view key{}, on{};
  bool by_default = false;
};

struct AxisRule {
  enum Layout {
    text,
    sectioned,               // blocks of time, height, width
    interleaved,             // time, height, width in turn
    alternate_height_width,  // height and width in turn, then a block of time
    two_in_turn,             // two axes in turn
    blocks,                  // AxisBlocks, with `sections` counting dims
    split_pairs,  // with sections, the two dims of a pair follow different axes: no rotation
    // The rest are for patches, with a row and a column that each take every second frequency.
    axial,          // a block of each
    axial_in_turn,  // each in turn
    axial_odd,      // a block of each, the second with the odd frequencies
  };
  Layout layout = text;
  int sections[max_axes]{};  // the default of `key`
  std::string_view key = "mrope_section";
  // One axis unless the config has sections; mrope_interleaved then makes them interleaved.
  bool needs_sections = false;
  bool time_first = false;   // the sections of alternate_height_width count time first
  bool width_first = false;  // the column has a patch's first pair

  constexpr bool is_for_patches() const { return layout >= axial; }
};

struct Family;

// Another row serves a config in which `key`, at the top or in the block, has that value.
struct Variant {
  std::string_view key{};
  std::string_view value = "on";  // or "off", for false and 0; or a name
  const Family* family{};
};

// Rules that one or two families have, each dealt with in one place.
enum class Quirk {
  longrope_only,       // "yarn" means longrope, and the original length defaults to 4096
  two_gains,           // longrope takes its gains from short_mscale and long_mscale
  ntk_alpha,           // "dynamic" and "xdrope" with an alpha are NtkAlpha
  reversed,            // turns by the negative angle
  null_theta_is_nope,  // a null rope_theta switches RoPE off
  nope_needs_window,   // global layers do rotate if sliding_window is null
  dense_prefix,        // the first, dense layers have a cycle of their own
  double_width,        // attention works on twice hidden_size
  layer_lists,         // theta and the fraction may be lists with a value for each layer
  compressed,          // a flat block serves the compressed layers, with their theta and no gain
  attention_theta,     // theta may be in attn_config
  counted_by_list,     // layers_key may be a list or a string with an entry for each layer
  fixed_ntk,           // the scheme may be GTE's "ntk"
  custom_is_default,   // the scheme "custom" scales nothing
};

// A "key" may list several spellings, with spaces between; the first that is present counts.
struct Family {
  std::string_view names{};  // model types, of the text model and of wrappers that are made for it
  std::string_view wrappers{};       // imply it only for a nested text config without a model_type
  std::string_view architectures{};  // classes that run as this family whatever the model type
  std::string_view signature{};      // a format without a model type is known by having these keys
  std::string_view inner_key{};      // holds the text config, if none of the usual keys does
  Pairing pairing = Pairing::half;
  std::string_view adjacent_key{};  // a flag that sets the pairing
  Sizes sizes{};
  std::string_view layers_key = "num_hidden_layers n_layer n_layers num_layers";
  std::string_view more_layers_key{};  // of a second kind, which follows
  std::string_view hidden_key = "hidden_size n_embd d_model";
  std::string_view length_key = "max_position_embeddings n_positions max_seq_len model_max_length";
  int head_dim{};  // 0: hidden_size / num_attention_heads
  std::string_view head_dim_key = "head_dim";
  int global_head_dim{};  // if global layers have their own
  Theta theta{};
  Theta local_theta{0};  // if local layers have their own
  Window window{};
  Blocks blocks = Blocks::shared;
  std::string_view default_block{};     // JSON, for a config without a block
  std::string_view scaled_types_key{};  // lists the layer types that take the block's scaling
  // Reads a scaling from keys of the family's own, if no block gives one.
  void (*own_scaling)(const Field& config, Spec&){};
  LayerRule layers{};
  Switch enabled_by{};
  AxisRule axes{};
  void (*adjust)(const Field& config, Spec&){};  // last, a rule that no column can say
  EnumSet<Quirk> quirks{};
  const Family* local_family{};  // if local layers are another kind of attention altogether
  Variant variant{};
  // The family's published files have these, and they change no plan. With key=value, only that
  // value is harmless.
  std::string_view harmless_keys{};
  std::string_view refusal{};  // why no plan can be given
};

// Short forms for the tables.
inline constexpr Pairing adjacent = Pairing::adjacent;
inline constexpr Theta fixed_theta{1e4, ""};

constexpr Window front(double fraction) { return {.place = Window::front, .fraction = fraction}; }
// For a family that ignores a top-level partial_rotary_factor.
constexpr Window fixed_front(double fraction) {
  return {.place = Window::front, .fraction = fraction, .fraction_key = ""};
}
constexpr Window front_by_width(std::string_view key, int width = 0) {
  return {.place = Window::front, .width_key = key, .width = width};
}
constexpr Window latent(int unrotated, int width,
                        std::string_view unrotated_key = "qk_nope_head_dim",
                        std::string_view width_key = "qk_rope_head_dim") {
  return {.place = Window::latent,
          .width_key = width_key,
          .width = width,
          .unrotated = unrotated,
          .unrotated_key = unrotated_key};
}
constexpr LayerRule listed(std::string_view key, LayerRule::List list, std::string_view cycle) {
  return {.cycle = cycle, .list_key = key, .list = list};
}
constexpr LayerRule local_only(std::string_view cycle, std::string_view period_key) {
  return {.cycle = cycle, .period_key = period_key, .global_rotates = false};
}

inline constexpr LayerRule every_fourth_is_nope{.cycle = "GGG-",
                                                .period_key = "no_rope_layer_interval",
                                                .list_key = "no_rope_layers",
                                                .list = LayerRule::switches,
                                                .nope_flags_key = "nope_layer_flags"};
inline constexpr LayerRule every_fourth_is_attention{.cycle = "---G",
                                                     .period_key = "full_attention_interval"};
inline constexpr AxisRule mrope_if_given{.layout = AxisRule::sectioned, .needs_sections = true};

}  // namespace ropekit::detail::config
