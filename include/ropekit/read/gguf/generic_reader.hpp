// The reader of llama.cpp's standard keys, which knows no model. It works in four steps:
//
// 1. A Draft reads what llama.cpp reads for every architecture.
// 2. The architecture's row says which layers slide, and its function, if any, changes that Draft.
// 3. Under the strict policy, what the file states and llama.cpp drops is obeyed too.
// 4. Each kind of layer becomes a Spec, and the RoPE keys that are still unread are in doubt.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ropekit/read/build.hpp"
#include "ropekit/read/ggml_op.hpp"
#include "ropekit/read/gguf/keys.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit::detail::gguf {

inline constexpr const char* window_key = "attention.sliding_window";
inline constexpr const char* sliding_pattern_key = "attention.sliding_window_pattern";
inline constexpr const char* rope_pattern_key = "attention.rope_pattern";
inline constexpr const char* compress_ratios_key = "attention.compress_ratios";
inline constexpr const char* key_heads_key = "attention.head_count_kv";
inline constexpr const char* rms_epsilon_key = "attention.layer_norm_rms_epsilon";
inline constexpr const char* temperature_key = "attention.temperature_scale";
inline constexpr const char* sections_key = "rope.dimension_sections";

// The tensors that divide the frequencies, if the file has them.
enum class Tensors {
  none,
  freqs,           // rope_freqs
  long_and_short,  // rope_factors_long and rope_factors_short
  by_type,         // those two under the scaling type longrope, and else rope_freqs
};

// Which layers have a sliding window. A cycle is as Draft::slide takes it.
struct Sliding {
  enum Rule {
    none,
    by_cycle,
    by_cycle_if_window,  // none slides unless the file has a window
    by_flags,            // the file must have a flag for each layer
  } rule = none;
  std::string_view cycle{};
};

class Draft;

// With the defaults, every layer takes the file's base and scaling, with half pairing.
struct Architecture {
  std::string_view names{};  // with a space between them
  ggml::Mode mode = ggml::neox;
  bool reordered = false;  // by the converter, from the source's half pairing to adjacent
  Tensors tensors = Tensors::none;
  Sliding slides{};
  void (*read)(Draft&) = nullptr;  // all else that is special to it
  std::string_view refusal{};      // why no plan can be given
};

// The rotation in one kind of layer.
struct Rope {
  Layer kind{};
  GgmlRope op{};  // as yet without n_ctx_orig and freq_factors
  Tensors tensors{};
  bool tensors_may_be_longer = false;  // as they are sized for the whole head, or a wider layer
  bool has_own_scaling = false;        // which the caller's overrides leave alone
  double softmax_multiplier = 1;
};

// A sparse-attention indexer rotates as the full layers do, in heads of its own width.
struct Indexer {
  ggml::Mode mode{};
  bool rotates_last_dims = false;
};

// Step 1: the standard keys.

inline std::string read_scaling_type(Keys& keys) {
  return keys.choice("rope.scaling.type", "none linear yarn longrope", "linear");
}

inline double read_freq_scale(Keys& keys) {
  const char* const key = "rope.scaling.factor";
  const double factor = keys.real(keys.has(key) ? key : "rope.scale_linear", 0, 0);
  return factor == 0 ? 1 : (1 / Real(factor)).value;
}

inline int read_original_length(Keys& keys) {
  const int original = keys.count_or("rope.scaling.original_context_length", 0);
  return original != 0 ? original : keys.count("context_length", 1, max_position);
}

inline int read_head_dim(Keys& keys) {
  if (keys.has("attention.key_length")) return keys.count("attention.key_length", 1, 1 << 24);
  const int heads = keys.list("attention.head_count", 1)[0];
  if (heads == 0) keys.refuse("attention.head_count", "positive in layer 0, without a key_length");
  return keys.count("embedding_length", 1, 1 << 24) / max(heads, 1);
}

inline int read_width(Keys& keys, const char* key, int fallback) {
  return keys.count_or(key, fallback, 2, max_head_dim);
}

inline void read_sections(Keys& keys, GgmlRope& op) {
  if (!keys.is_array(sections_key)) keys.refuse(sections_key, "an array of 4 counts");
  std::copy_n(keys.list(sections_key, 4).begin(), 4, op.sections);
}

// The gain that llama.cpp gives YaRN, or 1 without it. A config calls `multiplier` mscale_all_dim.
inline Real usual_gain(const GgmlRope& op, double multiplier = 0) {
  if (op.ext_factor == 0) return 1;
  const double scale = min(op.freq_scale, 1.0);
  return ggml::yarn_gain(scale) / ggml::yarn_gain(scale, multiplier);
}

// Makes the op's whole gain `gain` times the file's attn_factor.
inline void set_gain(Keys& keys, Real gain, GgmlRope& op) {
  const double file_factor = keys.real("rope.scaling.attn_factor", 1);
  op.attn_factor = (gain / ggml::built_in_gain(op) * file_factor).value;
}

inline Rope read_standard_rope(Keys& keys, const Architecture& architecture, Layer kind) {
  GgmlRope op{.head_dim = read_head_dim(keys), .mode = architecture.mode};
  op.n_dims = read_width(keys, "rope.dimension_count", op.head_dim);
  if (kind == Layer::local) {
    op.head_dim = read_width(keys, "attention.key_length_swa", op.head_dim);
    op.n_dims = read_width(keys, "rope.dimension_count_swa", op.n_dims);
  }
  if (ggml::has_sections(op.mode)) read_sections(keys, op);
  if (keys.choice("rope.section_order", "tyxz zyxt", "tyxz") == "zyxt") {
    keys.doubt(keys.name_of("rope.section_order"),
               "which swaps planes 0 and 3 of llama.cpp's positions for images alone. No plan can; "
               "ignore it if your positions are rows of time, height and width");
  }

  op.freq_base = keys.real("rope.freq_base", 1e4);
  const std::string type = read_scaling_type(keys);
  if (type != "none") op.freq_scale = read_freq_scale(keys);
  op.ext_factor = type == "yarn" ? 1 : 0;
  set_gain(keys, usual_gain(op), op);

  Tensors tensors = architecture.tensors;
  if (tensors == Tensors::by_type || (tensors == Tensors::none && keys.is_strict)) {
    tensors = type == "longrope" ? Tensors::long_and_short : Tensors::freqs;
  }
  return {.kind = kind,
          .op = op,
          .tensors = tensors,
          .tensors_may_be_longer = architecture.tensors == Tensors::long_and_short};
}

inline int read_mtp_count(Keys& keys) {
  return keys.count_or("nextn_predict_layers", 0, 0, keys.count("block_count", 1, max_layers) - 1);
}

// Leaves out the layers of multi-token prediction, which the main graph does not run.
inline std::size_t read_layer_count(Keys& keys) {
  const int blocks = keys.count("block_count", 1, max_layers);
  return static_cast<std::size_t>(blocks - read_mtp_count(keys));
}

// Step 2: what an architecture's function works on. It settles the layers first, and then the
// rotation in each kind of layer that is left.
class Draft {
 public:
  // Takes steps 1 and 2.
  Draft(Keys& file_keys, const Architecture& architecture)
      : keys(file_keys),
        layers(read_layer_count(keys), Layer::global),
        architecture_(architecture) {
    if (architecture.reordered) source_pairing = Pairing::half;
    const auto [rule, cycle] = architecture.slides;
    if (rule == Sliding::by_cycle) slide(cycle);
    if (rule == Sliding::by_cycle_if_window) slide_if(has_window(), cycle);
    if (rule == Sliding::by_flags) slide_by_flags();
    if (architecture.read != nullptr) architecture.read(*this);
  }

  Keys& keys;
  Layers layers;
  Layers windows;     // `layers` before any was skipped; empty unless a window was given out
  Layers mtp_layers;  // empty if the architecture does not settle them
  std::optional<Indexer> indexer;
  std::optional<Pairing> source_pairing;  // as in Model

  int layer_count() const { return static_cast<int>(layers.size()); }
  bool has_window() { return keys.count_or(window_key, 0) > 0; }

  // Gives a sliding window to the layers that have an L in `cycle`, such as "LLLG". The file's
  // sliding_window_pattern may change the period, or have a flag for each layer.
  void slide(std::string_view cycle) {
    if (keys.is_array(sliding_pattern_key)) return slide_by_flags();
    windows = layers = repeat_cycle(cycle, layers.size());
    if (!keys.has(sliding_pattern_key)) return;
    const auto period = static_cast<std::size_t>(keys.count(sliding_pattern_key, 0, max_layers));
    windows = layers = repeat_cycle(period == 0 ? "L" : with_period(cycle, period), layers.size());
  }

  // If no layer slides, a sliding_window_pattern in the file is in doubt.
  void slide_if(bool slides, std::string_view cycle) {
    keys.bears_on_rope(sliding_pattern_key);
    if (slides) slide(cycle);
  }

  // As `slide`, where the file must have a flag for each layer.
  void slide_by_flags() {
    const std::vector<int> flags = keys.list(sliding_pattern_key, layers.size());
    for (std::size_t i = 0; i < layers.size(); ++i) {
      layers[i] = flags[i] != 0 ? Layer::local : Layer::global;
    }
    windows = layers;
  }

  // Switches RoPE off in the layers that have a - in `cycle`, such as "GGG-". That is llama.cpp's
  // built-in rule, so the file's own rope_pattern replaces it.
  void skip(std::string_view cycle) {
    if (keys.states(rope_pattern_key)) return;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      if (cycle[i % cycle.size()] == '-') layers[i] = Layer::none;
    }
  }

  // Switches RoPE off in the layers for which `key` has a 0, if the file has that key.
  void skip_where_zero(const char* key) {
    if (!keys.has(key)) return;
    const std::vector<int> values = keys.list(key, layers.size());
    for (std::size_t i = 0; i < layers.size(); ++i) {
      if (values[i] == 0) layers[i] = Layer::none;
    }
  }

  // One Rope for each kind of layer that rotates, the global one first. The first call reads them,
  // so a file needs no keys for layers that it lacks.
  std::vector<Rope>& ropes() {
    if (ropes_) return *ropes_;
    if (keys.is_strict) skip_where_zero(rope_pattern_key);
    ropes_.emplace();
    for (const Layer kind : {Layer::global, Layer::local}) {
      if (!has_layer(layers, kind)) continue;
      ropes_->push_back(read_standard_rope(keys, architecture_, kind));
    }
    return *ropes_;
  }

  // Gives null if no layer of that kind rotates.
  Rope* rope_of(Layer kind) {
    for (Rope& rope : ropes()) {
      if (rope.kind == kind) return &rope;
    }
    return nullptr;
  }

 private:
  const Architecture& architecture_;
  std::optional<std::vector<Rope>> ropes_;
};

// Step 3: the keys that llama.cpp drops in most architectures.

inline void read_betas(Keys& keys, GgmlRope& op) {
  op.beta_fast = keys.real("rope.scaling.yarn_beta_fast", op.beta_fast);
  op.beta_slow = keys.real("rope.scaling.yarn_beta_slow", op.beta_slow);
}

// Some converters wrote the scaling factor here, and a negative number stands for the default.
inline double read_stated_ext_factor(Keys& keys) {
  const char* const key = "rope.scaling.yarn_ext_factor";
  const double stated = keys.real(key, -1, -1e18);
  if (stated > 0 && stated <= 1) return stated;
  if (stated >= 0) keys.doubt(keys.name_of(key), "but YaRN takes one above 0 and up to 1");
  return 1;
}

// The converter stores a config's attention_factor here, which replaces YaRN's gain. Failing that
// it stores attn_factor, which multiplies the gain and is used to cancel it.
inline void obey_stated_gain(Keys& keys, GgmlRope& op) {
  const char* const key = "rope.scaling.yarn_attn_factor";
  if (!keys.has(key) || op.ext_factor == 0 || op.freq_scale == 1) return;
  const Real stated = keys.real(key, 1);
  if (stated.value != 1 && abs((stated * ggml::built_in_gain(op)).value - 1) < 1e-3) {
    keys.doubt(keys.name_of(key), "which may be YaRN's gain, or a factor that cancels it");
  }
  set_gain(keys, stated, op);
}

inline void obey_dropped_keys(Draft& draft) {
  Keys& keys = draft.keys;
  const bool ext_factor_is_dropped = !keys.was_read("rope.scaling.yarn_ext_factor");
  for (Rope& rope : draft.ropes()) {
    GgmlRope& op = rope.op;
    if (op.ext_factor != 0) {
      if (ext_factor_is_dropped) op.ext_factor = read_stated_ext_factor(keys);
      op.truncate = keys.flag("rope.scaling.yarn_truncate", true);
      read_betas(keys, op);
    }
    if (rope.kind == Layer::local) op.freq_base = keys.real("rope.freq_base_swa", op.freq_base);
    obey_stated_gain(keys, op);
  }
}

// Step 4: the Specs, and what is left unread.

// Gives one divisor for each pair, or none if the file has no such tensor.
inline std::span<const float> read_divisors(Keys& keys, const char* name, const Rope& rope) {
  const std::vector<float>* const tensor = keys.tensor(name);
  if (tensor == nullptr) return {};
  const auto pairs = static_cast<std::size_t>(ggml::pairs_of(rope.op));
  if (tensor->size() < pairs || (tensor->size() > pairs && !rope.tensors_may_be_longer)) {
    keys.report.fail(
        ErrorCode::invalid_config,
        message("{} has {} values; it needs {}, one for each pair", name, tensor->size(), pairs));
    return {};
  }
  for (std::size_t i = 0; i < pairs; ++i) {
    if (is_within((*tensor)[i], 1e-12, 1e39)) continue;
    keys.report.fail(ErrorCode::invalid_config,
                     message("{}[{}] is {}; it must be positive", name, i, double{(*tensor)[i]}));
  }
  return {tensor->data(), pairs};
}

// llama.cpp takes the long factors if the context that it allocated, in steps of 256, is longer
// than the original one. The op's own scaling stays, as the Spec's divisors.
inline void add_long_and_short(Keys& keys, const Rope& rope, Spec& spec) {
  const auto short_factors = read_divisors(keys, "rope_factors_short.weight", rope);
  const auto long_factors = read_divisors(keys, "rope_factors_long.weight", rope);
  if (short_factors.empty() && long_factors.empty()) return;
  LongRope scheme;
  scheme.attention_factor = 1;
  scheme.original_max_position_embeddings = read_original_length(keys) / 256 * std::int64_t{256};
  for (int pair = 0; pair < ggml::pairs_of(rope.op); ++pair) {
    const auto i = static_cast<std::size_t>(pair);
    scheme.short_factor.push_back(short_factors.empty() ? 1 : short_factors[i]);
    scheme.long_factor.push_back(long_factors.empty() ? 1 : long_factors[i]);
    if (rope.op.freq_scale != 1) spec.divisors.push_back((1 / ggml::scale_of(rope.op, pair)).value);
  }
  if (scheme.original_max_position_embeddings == 0) {  // so every context is longer
    scheme.short_factor = scheme.long_factor;
    scheme.original_max_position_embeddings = max_sequence_length;
  }
  spec.scaling = scheme;
}

inline Status add_spec(Keys& keys, Rope rope, std::vector<Spec>& specs) {
  GgmlRope& op = rope.op;
  if (op.ext_factor != 0) op.n_ctx_orig = read_original_length(keys);
  if (rope.tensors == Tensors::freqs)
    op.freq_factors = read_divisors(keys, "rope_freqs.weight", rope);
  ROPEKIT_TRY(keys.report.status());
  if (const Status sound = ggml::check(op); !sound) {
    return make_error(ErrorCode::invalid_config, "its keys give no rotation: {}",
                      sound.error().message);
  }
  Spec& spec = specs.emplace_back(ggml::spec_of(op, /*least_planes=*/3));
  spec.softmax_multiplier = rope.softmax_multiplier;
  if (rope.tensors == Tensors::long_and_short) add_long_and_short(keys, rope, spec);
  return keys.report.status();
}

// Neither has a plan unless some layer of the main graph rotates as it does.
inline Status add_other_specs(Draft& draft, LayerSpecs& read) {
  const int mtp_count = min(static_cast<int>(draft.mtp_layers.size()), max_mtp_layers);
  for (int i = 0; i < mtp_count; ++i) {
    const Rope* const rope = draft.rope_of(draft.mtp_layers[static_cast<std::size_t>(i)]);
    if (rope != nullptr) read.others[mtp_layer(i)] = static_cast<int>(rope - draft.ropes().data());
  }
  const char* const width_key = "attention.indexer.key_length";
  const Rope* const global = draft.rope_of(Layer::global);
  if (!draft.indexer || global == nullptr || draft.keys.count_or(width_key, 0) == 0) return {};
  Rope rope = *global;
  rope.op.head_dim = draft.keys.count(width_key, rope.op.n_dims, max_head_dim);
  rope.op.n_offs = draft.indexer->rotates_last_dims ? rope.op.head_dim - rope.op.n_dims : 0;
  rope.op.mode = draft.indexer->mode;
  rope.softmax_multiplier = 1;
  read.others[indexer_layer] = static_cast<int>(read.specs.size());
  read.takes_overrides.push_back(true);
  return add_spec(draft.keys, rope, read.specs);
}

inline Result<LayerSpecs> make_layer_specs(Draft& draft, Numerics numerics) {
  Keys& keys = draft.keys;
  LayerSpecs read{.layers = std::vector<int>(draft.layers.size(), ModelPlans::no_plan)};
  read.heads_may_differ =
      keys.has("attention.key_length_swa") || keys.has("attention.key_length_mla_swa");
  for (const Rope& rope : draft.ropes()) {
    for (std::size_t i = 0; i < draft.layers.size(); ++i) {
      if (draft.layers[i] == rope.kind) read.layers[i] = static_cast<int>(read.specs.size());
    }
    read.takes_overrides.push_back(read.specs.empty() || !rope.has_own_scaling);
    ROPEKIT_TRY(add_spec(keys, rope, read.specs));
  }
  ROPEKIT_TRY(add_other_specs(draft, read));
  for (Spec& spec : read.specs) spec.numerics = numerics;
  check_letters(draft.layers, keys.report);
  for (const Layer layer : draft.layers) {
    if (layer == Layer::none || draft.rope_of(layer) != nullptr) continue;
    keys.report.fail(ErrorCode::unsupported,
                     "its architecture must settle the layers before it changes their rotation");
  }
  ROPEKIT_TRY(keys.report.status());
  return read;
}

// An unread number is harmless if it only restates what a Spec does, or stands for "not given".
inline void accept_restated_numbers(Keys& keys, const Spec& spec) {
  const auto accept = [&](const char* ending, double in_effect) {
    keys.accept_if(ending,
                   [&](double value) { return abs(value - in_effect) <= 1e-6 * abs(in_effect); });
  };
  for (const char* ending : {".freq_base", ".freq_base_swa"}) accept(ending, spec.theta);
  for (const char* ending : {".dimension_count", ".dimension_count_swa"}) {
    accept(ending, spec.rotary_dim);
    accept(ending, 0);
  }
  for (const char* ending : {".factor", ".scale_linear"}) {
    accept(ending, max(scheme_value(spec.scaling, "factor"), 1.0));
    accept(ending, 0);
  }
  const bool is_yarn = spec.scaling.holds<Yarn>();
  accept(".yarn_attn_factor", spec.gain);
  accept(".yarn_ext_factor", is_yarn ? 1 : 0);
  keys.accept_if(".yarn_ext_factor", [](double value) { return value < 0; });
  const auto accept_for_yarn = [&](const char* ending, double in_effect) {
    accept(ending, in_effect);
    keys.accept_if(ending, [&](double /*value*/) { return !is_yarn; });
  };
  accept_for_yarn(".yarn_beta_fast", scheme_value(spec.scaling, "beta_fast"));
  accept_for_yarn(".yarn_beta_slow", scheme_value(spec.scaling, "beta_slow"));
  accept_for_yarn(".yarn_truncate", scheme_value(spec.scaling, "truncate"));
  accept_for_yarn(".yarn_log_multiplier", 0);
}

inline bool flags_match(const std::vector<double>& flags, const Layers& layers) {
  const auto matches = [](Layer layer, double flag) {
    return (layer != Layer::none) == (flag != 0);
  };
  return flags.size() >= layers.size() &&
         std::equal(layers.begin(), layers.end(), flags.begin(), matches);
}

inline void doubt_unread_keys(Draft& draft, const std::vector<Spec>& specs,
                              const std::string& architecture) {
  Keys& keys = draft.keys;
  const std::string remark = message("but is not obeyed in this {} model", architecture);
  for (const auto& [name, values] : keys.metadata.arrays) {
    if (name.ends_with(".rope_pattern") && flags_match(values, draft.layers)) continue;
    // Even flags that were read cannot switch on a layer that the architecture leaves unrotated.
    if (keys.is_left_over(name) || name == keys.name_of(rope_pattern_key)) keys.doubt(name, remark);
  }
  // The converter writes a config's RoPE numbers even if the model does not rotate.
  if (specs.empty()) return;

  keys.doubt_misspellings();
  for (const Spec& spec : specs) accept_restated_numbers(keys, spec);
  for (const auto& [name, number] : keys.metadata.numbers) {
    if (keys.is_left_over(name)) keys.doubt(name, remark);
  }
  for (const auto& [name, text] : keys.metadata.strings) {
    if (keys.is_left_over(name) && text != "none") keys.doubt(name, remark);
  }
  for (const auto& [name, values] : keys.metadata.tensors) {
    if (keys.is_left_over(name) && name.starts_with("rope_")) keys.doubt(name, remark);
  }
  const auto is_longrope = [](const Spec& spec) { return spec.scaling.holds<LongRope>(); };
  if (read_scaling_type(keys) == "longrope" &&
      std::none_of(specs.begin(), specs.end(), is_longrope)) {
    keys.report.doubt(keys.name_of("rope.scaling.type") +
                          " is longrope, but the file lacks the rope_factors tensors for it",
                      {.setting = Override::scaling});
  }
}

// The file's tensors and gain go too, since they are part of its scaling.
inline Status override_scaling(const Scaling& scaling, Spec& spec) {
  for (int i = 0; i < spec.divisors.size && !scaling.holds<Proportional>(); ++i) {
    if (!is_stopped(1 / spec.divisors.values[i])) continue;
    return argument_error("rope_freqs stops some pairs; a {} override would rotate them",
                          scheme_name(scaling).c_str());
  }
  spec.scaling = scaling;
  spec.divisors.size = 0;
  spec.gain = 1;
  return {};
}

// The plans do not depend on this count, so a bad one gives 0, for unknown, and no error.
inline int read_head_count(const Keys& keys, const char* key) {
  const std::string name = keys.name_of(key);
  double count = keys.metadata.numbers.contains(name) ? keys.metadata.numbers.at(name) : 0;
  if (keys.is_array(key)) {
    for (const double of_layer : keys.metadata.arrays.at(name)) count = max(count, of_layer);
  }
  return is_within(count, 1, 1 << 24) ? static_cast<int>(count) : 0;
}

// Takes steps 3 and 4. `name` is the one by which the architecture was found.
inline Status read_model(Draft& draft, const std::string& name, const LoadOptions& options,
                         Model& model) {
  Keys& keys = draft.keys;
  if (keys.is_strict) obey_dropped_keys(draft);
  Result<LayerSpecs> made = make_layer_specs(draft, options.numerics);
  ROPEKIT_TRY(made);
  LayerSpecs read = *std::move(made);

  model.is_gguf = true;
  model.trained_length = keys.count_or("context_length", 0);
  model.query_heads = read_head_count(keys, "attention.head_count");
  model.key_heads = read_head_count(keys, key_heads_key);
  if (!options.pairing && !read.specs.empty()) model.source_pairing = draft.source_pairing;
  doubt_unread_keys(draft, read.specs, name);
  ROPEKIT_TRY(keys.report.status());

  for (std::size_t i = 0; options.scaling && i < read.specs.size(); ++i) {
    if (read.takes_overrides[i]) ROPEKIT_TRY(override_scaling(*options.scaling, read.specs[i]));
  }
  return set_plans(read, options, model);
}

}  // namespace ropekit::detail::gguf
