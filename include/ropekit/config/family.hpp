// The columns of the family table. The defaults are Llama's conventions.
#pragma once

#include <cstdint>
#include <string_view>

#include "ropekit/plan/plan.hpp"
#include "ropekit/positions/multimodal_rules.hpp"

namespace ropekit::detail::config {

// What transformers assumes for a missing key. Old wrappers leave such keys out of their text
// config. Where this holds 0, the key is required.
struct Sizes {
  int hidden{}, heads{}, layers{};
  std::int64_t length{};
};

// A number, and the top-level key that replaces it; with an empty key none does.
struct Theta {
  double value = 1e4;
  std::string_view key = "rope_theta";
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
};

// Whom a block (rope_scaling or rope_parameters) serves unless it has one entry per layer type.
enum class Blocks {
  shared,           // all layers; rope_scaling replaces rope_parameters
  parameters_only,  // all layers; rope_scaling is not read
  scale_global,     // rope_scaling is laid over the global layers' entry of rope_parameters
  scale_all,        // the same, over every entry
  per_type,         // nobody: there must be an entry for each layer type
  none,             // neither key is read
};

// Which layers rotate, and which are global (full attention) or local (sliding window).
struct LayerRule {
  // A list in the config that decides. The first three are used where there is no `layer_types`;
  // for the others `layer_types` has no say.
  enum List {
    types,             // layer types, repeated as often as needed
    attention_layers,  // the numbers of the attention layers
    compression,       // one ratio for each layer: 0 is local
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
    axial,                   // a vision tower
    split_pairs,  // with sections, the two dims of a pair follow different axes: no rotation
  };
  Layout layout = text;
  int sections[3]{};  // the default of mrope_section
};

// Rules that one or two families have, each dealt with in one place.
enum class Quirk {
  none,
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
  interleave_key,      // a false rope_interleave means half pairing
  counted_by_list,     // layers_key may be a list or a string with an entry for each layer
  ling,                // the linear-attention layers of Ling 2.5 rotate; Ling 3 may be NoPE
  local_flags,         // hybrid_layer_pattern restates which layers are local
};

// A "key" may list several spellings, with spaces between; the first that is present counts.
struct Family {
  std::string_view names{};  // model types, of the text model and of wrappers that are made for it
  std::string_view wrappers{};  // imply it only for a nested text config without a model_type
  Pairing pairing = Pairing::half;
  Sizes sizes{};
  std::string_view layers_key = "num_hidden_layers n_layer n_layers num_layers";
  std::string_view hidden_key = "hidden_size n_embd d_model";
  int head_dim{};  // 0: hidden_size / num_attention_heads
  std::string_view head_dim_key = "head_dim";
  int global_head_dim{};  // if global layers have their own
  Theta theta{};
  Theta local_theta{0};  // if local layers have their own
  Window window{};
  Blocks blocks = Blocks::shared;
  std::string_view default_block{};  // JSON, for a config without a block
  LayerRule layers{};
  Switch enabled_by{};
  AxisRule axes{};
  Quirk quirk = Quirk::none;
  const Family* local_family{};  // if local layers are another kind of attention altogether
  std::string_view refusal{};    // why no plan can be given
};

// A vision-language model whose positions ropekit builds.
struct VisionFamily {
  std::string_view names{};
  MultimodalRules rules{};
  Sizes tower{};
  std::string_view width_key = "hidden_size";  // of the tower
};

}  // namespace ropekit::detail::config
