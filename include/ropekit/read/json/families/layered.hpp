// Families in which some layers do not rotate, or none does.
#pragma once

#include <cstddef>
#include <string>

#include "ropekit/read/json/families/uniform.hpp"

namespace ropekit::detail::config {

inline void never_rotates(Draft& d) { d.no_rope(); }
inline void require_layer_types(Draft& d) { d.require_layer_types(); }

// A family's own list counts where the config has no layer_types.
inline Field unless_typed(const Draft& d, std::string_view key) {
  return d["layer_types"] ? d.config.absent() : d[key];
}

inline void read_layer_types_from(Draft& d, std::string_view key, std::string_view cycle) {
  const Field list = unless_typed(d, key);
  if (!list) return d.cycle(cycle);
  d.layers = layers_by_type(list, d.layer_count());
}

inline void read_attention_layers_from(Draft& d, std::string_view key, std::string_view cycle) {
  const Field list = unless_typed(d, key);
  if (!list) return d.cycle(cycle);
  d.layers = layers_by_number(list, d.layer_count(), Layer::global, Layer::none);
}

// A list in which 0 marks a layer without RoPE. Returns whether the config has one; layer_types
// has no say in these families.
inline bool read_switches(Draft& d, const Field& list) {
  list.mark_read();
  // Llama 4 is published with an empty list, which stands for the default.
  if (!list || (list.is_list() && list.size() == 0)) return false;
  d.layers = layers_by_flag(list, d.layer_count(), Layer::global, Layer::none);
  // Some of these lists look like lists of thetas.
  double first = 0;
  for (std::size_t i = 0; i < min(list.size(), d.layers.size()); ++i) {
    const double value = list.at(i) ? number_in(list.at(i).json()).value_or(0) : 0;
    if (first == 0) first = value;
    if (value != 0 && value != first) list.doubt("and varies, but only says which layers rotate");
  }
  return true;
}

inline void read_switches_or(Draft& d, std::string_view key, std::string_view cycle) {
  if (!read_switches(d, d[key])) d.layers = repeat_cycle(cycle, d.layer_count());
}

inline void every_fourth_is_nope(Draft& d,
                                 const KeyList& period_keys = {"no_rope_layer_interval"}) {
  const Cycle cycle{"GGG-", d.config.agreed(period_keys)};
  if (read_switches(d, d["no_rope_layers"])) {
    cycle.check_against(d["no_rope_layers"], d.layers);
  } else if (const Field flags = d["nope_layer_flags"]) {
    d.layers = layers_by_flag(flags, d.layer_count(), Layer::none, Layer::global);
    cycle.check_against(flags, d.layers);
  } else {
    d.layers = cycle.layers(d.layer_count());
  }
}

inline void only_local_rotate(Draft& d, std::string_view cycle, const KeyList& period_keys = {}) {
  d.cycle(cycle, period_keys);
  d.replace(Layer::global, Layer::none);
}

// The same, but with a null sliding_window the global layers rotate too.
inline void like_exaone(Draft& d, std::string_view cycle, const KeyList& period_keys = {}) {
  d.cycle(cycle, period_keys);
  if (!d["sliding_window"].is_null()) d.replace(Layer::global, Layer::none);
}

inline void granite_hybrid(Draft& d) {
  const Field type = d["position_embedding_type"];
  if (!type || type.name() != "rope") return d.no_rope();
  read_layer_types_from(d, "layers_block_type", "-");
}

// Its attention works on twice the hidden size.
inline void zamba2(Draft& d) {
  if (!d["use_mem_rope"].flag_or(false)) return d.no_rope();
  read_layer_types_from(d, "layers_block_type",
                        "------G-----G-----G-----G-----G-----G-----G----G---G--");
  d.head_dim = {static_cast<double>(hidden_size_per_head(d, 2))};
  d.idle({"kv_channels"});
}

// A list or a string with an entry for each layer may stand for their number.
inline void nemotron_h(Draft& d) {
  d.layer_count_keys = {"layers_block_type", "hybrid_override_pattern", "num_hidden_layers"};
  const Field given = d.config.any(d.layer_count_keys);
  const bool is_pattern = given.is_string() && !number_in(given.json());
  const std::size_t count = given.is_list() ? given.list_size(1, max_layers)
                            : is_pattern    ? given.json().get<std::string>().size()
                                            : 0;
  d.layers.assign(count >= 1 && count <= max_layers ? count : d.layer_count(), Layer::none);
}

inline void conformer(Draft& d) {
  if (d["position_embeddings_type"].is_named("rotary")) {
    d.refuse("it rotates the input of its projections, and not Q and K");
  }
  d.no_rope();
}

inline void clvp(Draft& d) {
  if (!d["use_rotary_embedding"].flag_or(true)) return d.no_rope();
  d.read_no_block();
  d.theta.keys = {};
  d.finish = [](const SpecSource& source, Spec& spec) {
    const int heads = source.draft["num_attention_heads"].integer(1, 1 << 24);
    const int projection = source.draft["projection_dim"].integer_or(768, 1, 1 << 24);
    spec.rotary_dim = max(projection / (2 * heads), 32);
  };
}

inline void mllama(Draft& d) {
  const Field crossing = d["cross_attention_layers"];
  d.layers = crossing ? layers_by_number(crossing, d.layer_count(), Layer::none, Layer::global)
                      : repeat_cycle("GGG-G", d.layer_count());
}

// A theta of 0 marks a layer without RoPE.
inline void granite_swa(Draft& d) {
  d.layer_thetas = d["layer_rope_theta"];
  d.layers = d.layer_thetas
                 ? layers_by_flag(d.layer_thetas, d.layer_count(), Layer::global, Layer::none)
                 : Layers(d.layer_count(), Layer::global);
}

// The cycle ends on the last layer.
inline void muse(Draft& d) {
  if (read_switches(d, d["layer_rope_theta"])) return;
  const std::size_t count = d.layer_count();
  d.layers = repeat_cycle("GGG-", count, 4 - count % 4);
}

// The cycle starts after the dense layers, and with a period of 1 those all rotate.
inline void cohere2_moe(Draft& d) {
  d.scaling = d.config.absent();
  const std::size_t count = d.layer_count();
  const auto dense = d["first_k_dense_replace"].integer_or<std::size_t>(0, 0, count);
  const auto period =
      d["prefix_dense_sliding_window_pattern"].integer_or<std::size_t>(1, 1, max_layers);
  if (d["layer_types"]) {
    d.require_layer_types();
  } else {
    d.layers = repeat_cycle(with_period("LLG", period), dense);
    const Layers rest = Cycle{"LLLG", d["sliding_window_pattern"]}.layers(count - dense);
    d.layers.insert(d.layers.end(), rest.begin(), rest.end());
  }
  const Field mlp_types = d["mlp_layer_types"];
  for (std::size_t i = 0; i < count; ++i) {
    const bool is_dense = mlp_types ? mlp_types.at(i).name() == "dense" : i < dense;
    if (is_dense && period == 1) d.layers[i] = Layer::local;
  }
  d.replace(Layer::global, Layer::none);
}

// A null theta switches RoPE off.
inline void olmo_hybrid(Draft& d) {
  const Field inner = d.parameters["rope_theta"];
  if (inner.is_null() || (!inner && d["rope_theta"].is_null())) return d.no_rope();
  d.cycle("---G");
  if (!d["layer_types"] && d.layers.size() < 4) d.layers.back() = Layer::global;
}

inline void deci(Draft& d) {
  d.cycle("G");
  const Field blocks = d["block_configs"];
  for (std::size_t i = 0; blocks && i < d.layers.size(); ++i) {
    blocks.list_size(d.layers.size(), longest_list);
    const Field attention = blocks.at(i)["attention"];
    if (attention["no_op"].flag_or(false) || attention["replace_with_linear"].flag_or(false)) {
      d.layers[i] = Layer::none;
    }
  }
  d.finish = [](const SpecSource& source, Spec& spec) {
    const Field type = source.draft["position_embedding_type"];
    if (type && is_among(type.name(), "mistral_yarn rope_llama4")) spec.pairing = adjacent;
  };
}

// Lightning attention counts as local, and each kind has a switch.
inline void minicpm_sala(Draft& d) {
  d.cycle("G");
  d.local([](Rope& local) { local.head_dim.keys = {"lightning_head_dim", "head_dim"}; });
  const Field mixers = d["mixer_types"];
  const std::size_t size = mixers ? mixers.list_size(1, longest_list) : 0;
  for (std::size_t i = 0; i < d.layers.size(); ++i) {
    const bool is_lightning = size > 0 && mixers.at(i % size).name().starts_with("lightning");
    d.layers[i] = is_lightning ? Layer::local : Layer::global;
  }
  if (!d["attn_use_rope"].flag_or(true)) d.replace(Layer::global, Layer::none);
  if (!d["lightning_use_rope"].flag_or(true)) d.replace(Layer::local, Layer::none);
}

// clang-format off
inline constexpr Family layered_families[] = {
    // RoPE can be switched off, or is never on.
    {.names = "falcon refinedweb refinedwebmodel",
     .read = [](Draft& d) { if (d["alibi"].flag_or(false)) d.no_rope(); }},
    {.names = "esm", .read = [](Draft& d) {
       const Field type = d["position_embedding_type"];
       if (!type || type.name() != "rotary") d.no_rope();
       d.read_no_block();
     }},
    {.names = "granitemoehybrid", .read = granite_hybrid},
    {.names = "zamba2", .read = zamba2},
    {.names = "jamba", .read = never_rotates},
    {.names = "glm5_next glm5_next_text", .read = never_rotates, .mtp = mtp_is<Layer::none>},
    {.names = "kimi_linear", .wrappers = "kimi_k3 kimi_k31", .dims = latent(128, 64),
     .read = never_rotates},
    {.names = "nemotron_h nemotron_h_puzzle", .read = nemotron_h, .mtp = mtp_is<Layer::none>},
    {.names = "wav2vec2-bert wav2vec2-conformer", .read = conformer},
    {.names = "clvp_encoder", .read = clvp},
    {.names = "baichuan", .read = [](Draft& d) {
       // The 13B models have ALiBi, and no key says so.
       if (d["hidden_size"].integer(1, 1 << 24) == 5120) return d.no_rope();
       d.cycle("G");
     }},

    // Some layers do not rotate.
    {.names = "smollm3", .theta = 2e6, .read = [](Draft& d) { every_fourth_is_nope(d); }},
    {.names = "llama4 llama4_text", .pairing = adjacent, .sizes = {5120, 40, 48, 131072},
     .head_dim = 128, .theta = 5e5, .read = [](Draft& d) {
       every_fourth_is_nope(d, {"no_rope_layer_interval", "nope_layer_interval"});
     }},
    {.names = "mllama mllama_text_model", .sizes = {4096, 32, 40, 131072}, .theta = 5e5,
     .read = mllama},
    {.names = "granite_swa granitemoe_swa", .read = granite_swa},
    {.names = "muse_glimmer muse_glimmer_text", .head_dim = 128, .read = muse},
    {.names = "exaone4 exaone4_5_text exaone_moe",
     .read = [](Draft& d) { like_exaone(d, "LLLG", {"sliding_window_pattern"}); }},
    {.names = "afmoe", .head_dim = 128,
     .read = [](Draft& d) { only_local_rotate(d, "LLLG", {"global_attn_every_n_layers"}); }},
    {.names = "kolibri1 kolibri1_1", .head_dim = 128,
     .read = [](Draft& d) { like_exaone(d, "LLLLG"); }},
    {.names = "ergo", .pairing = adjacent, .theta = 1e6,
     .read = [](Draft& d) { only_local_rotate(d, "LLLG", {"global_attention_every_n_layers"}); }},
    {.names = "beam", .head_dim = 128,
     .block = R"({"sliding_attention": {"rope_theta": 1e4}, "full_attention": null})",
     .read = [](Draft& d) {
       d.cycle("LLLLLG");
       if (!d["layer_types"]) d.layers.back() = Layer::global;
     }},
    {.names = "flint", .head_dim = 128, .read = [](Draft& d) {
       d.require_layer_types();
       d.replace(Layer::global, Layer::none);
     }},
    {.names = "lara_mini",
     .head_dim = 128, .read = [](Draft& d) { only_local_rotate(d, "-L-GL"); }},
    {.names = "muse_spark muse_spark_text", .head_dim = 64, .block = R"({"rope_theta": 5e5})",
     .read = muse},
    {.names = "cohere2", .wrappers = "aya_vision cohere2_vision", .pairing = adjacent,
     .sizes = {8192, 64, 40, 8192},
     .read = [](Draft& d) { only_local_rotate(d, "LLLG", {"sliding_window_pattern"}); }},
    {.names = "cohere2_moe", .pairing = adjacent, .head_dim = 128, .read = cohere2_moe},
    {.names = "ricursive", .sizes = {5120, 80, 80}, .head_dim = 128,
     .read = [](Draft& d) { only_local_rotate(d, "LLLLG"); }},
    {.names = "smallthinker", .read = [](Draft& d) {
       read_switches_or(d, "rope_layout", "G");
       d.idle({"sliding_window_layout"});
     }},
    {.names = "domyn_edge",
     .read = [](Draft& d) { read_layer_types_from(d, "position_layers", "G"); }},

    // Some layers are not attention.
    {.names = "lfm2 lfm2_moe", .wrappers = "lfm2_vl", .theta = 1e6,
     .read = [](Draft& d) { read_attention_layers_from(d, "full_attn_idxs", "G"); }},
    {.names = "liquid_codec_encoder liquid_codec_decoder", .head_dim = 64, .dims = front(1),
     .block = R"({"sliding_attention": {"rope_theta": 1e6},
         "full_attention": {"rope_theta": 1e6}})",
     .read = [](Draft& d) {
       d.require_layer_types();
       d.fraction.keys = {};
     }},
    {.names = "minimax", .theta = 1e6, .read = [](Draft& d) { d.cycle("G-"); }},
    {.names = "olmo_hybrid", .read = olmo_hybrid},
    {.names = "bamba", .dims = front(0.5), .read = [](Draft& d) {
       read_attention_layers_from(d, "attn_layer_indices", "-");
       d.fraction.keys = {};
     }},
    {.names = "recurrent_gemma", .dims = front(0.5),
     .read = [](Draft& d) { read_layer_types_from(d, "block_types", "--G"); }},
    {.names = "qwen3_next", .head_dim = 256, .dims = front(0.25), .read = [](Draft& d) {
       every_fourth_is_attention(d);
       d.usual_mtp_layers = 1;
     }, .mtp = global_mtp},
    {.names = "alice_ai", .dims = front(1), .read = require_layer_types},
    {.names = "jet_nemotron", .wrappers = "jet_vlm", .read = [](Draft& d) {
       d.require_layer_types();
       d.head_dim.keys = {};
     }},
    {.names = "minimax_text_01 minimax_m1", .dims = front(1), .read = [](Draft& d) {
       read_switches_or(d, "attn_type_list", "-------G");
       rotary_dim_key(d);
     }},
    {.names = "nemotron-nas deci", .classes = "DeciLMForCausalLM", .read = deci},
    {.names = "bailing_moe_linear", .theta = 6e5, .dims = front(1), .read = rotary_dim_key},
    {.names = "minicpm_sala", .read = minicpm_sala},
};
// clang-format on

}  // namespace ropekit::detail::config
