// The parameters of ggml's rope op in one kind of layer: those that llama.cpp gives it, and by
// default also those that the file states and llama.cpp drops.
#pragma once

#include <algorithm>
#include <string>

#include "ropekit/read/build.hpp"
#include "ropekit/read/gguf/architecture.hpp"
#include "ropekit/read/gguf/keys.hpp"

namespace ropekit::detail::gguf {

inline std::string read_scaling_type(Keys& keys) {
  return keys.name("rope.scaling.type", "none linear yarn longrope", "linear");
}

inline double read_stored_scale(Keys& keys) {
  const bool is_old = !keys.has("rope.scaling.factor");
  const double factor = keys.real(is_old ? "rope.scale_linear" : "rope.scaling.factor", 0, 0);
  return factor == 0 ? 1 : (1 / Real(factor)).value;
}

inline int read_original_length(Keys& keys) {
  const int original = keys.count_or("rope.scaling.original_context_length", 0);
  return original != 0 ? original : keys.count("context_length", 1, max_position);
}

inline int read_key_length(Keys& keys) {
  if (keys.has("attention.key_length")) return keys.count("attention.key_length", 1, 1 << 24);
  const int heads = keys.list("attention.head_count", 1)[0];
  if (heads == 0) keys.refuse("attention.head_count", "positive in layer 0, without a key_length");
  return keys.count("embedding_length", 1, 1 << 24) / max(heads, 1);
}

inline void read_window(Keys& keys, const Architecture& row, Layer kind, GgmlRope& op) {
  const auto width = [&](const char* key, int fallback) {
    return keys.count_or(key, fallback, 2, max_head_dim);
  };
  op.head_dim = op.n_dims = read_key_length(keys);
  if (row.quirks.has(Quirk::unscaled_whole_head)) return;
  op.n_dims = width("rope.dimension_count", op.head_dim);
  if (row.quirks.has(Quirk::whole_head) && op.n_dims != op.head_dim) {
    keys.refuse("rope.dimension_count",
                message("the head's width, {}, or llama.cpp refuses it", op.head_dim));
  }
  if (kind == Layer::local) {
    op.head_dim = width("attention.key_length_swa", op.head_dim);
    op.n_dims = width("rope.dimension_count_swa", op.n_dims);
  } else if (row.quirks.has(Quirk::halved_full_window)) {
    op.n_dims /= 2;
  }
  if (!row.quirks.has(Quirk::latent)) return;
  op.head_dim = width("attention.key_length_mla", op.head_dim);
  if (kind == Layer::local) op.head_dim = width("attention.key_length_mla_swa", op.head_dim);
  op.n_offs = max(op.head_dim - op.n_dims, 0);
}

inline void read_mode(Keys& keys, const Architecture& row, GgmlRope& op) {
  const char* const key = "rope.dimension_sections";
  op.mode = row.mode;
  if (ggml::has_sections(op.mode) || (row.may_have_sections && keys.has(key))) {
    if (!keys.is_array(key)) keys.refuse(key, "an array of 4 counts");
    std::copy_n(keys.list(key, 4).begin(), 4, op.sections);
  }
  if (row.may_have_sections && op.sections[0] > 0 && op.sections[1] > 0) op.mode = ggml::mrope;
  if (keys.name("rope.section_order", "tyxz zyxt", "tyxz") == "tyxz") return;
  keys.doubt(keys.whole("rope.section_order"),
             "which swaps planes 0 and 3 of llama.cpp's positions for images alone. No plan can; "
             "ignore it if your positions are rows of time, height and width");
}

// YaRN's mscale_all_dim; 0 if it is not given.
inline double read_log_multiplier(Keys& keys, const Architecture& row) {
  if (!row.quirks.has(Quirk::log_multiplier)) return 0;
  const Real stored(keys.real("rope.scaling.yarn_log_multiplier", 0, 0), true);
  return (row.quirks.has(Quirk::tenth_multiplier) ? stored / 0.1 : stored).value;
}

// Some converters wrote the scaling factor here, and a negative number stands for the default.
inline double read_stated_ext_factor(Keys& keys) {
  const char* const key = "rope.scaling.yarn_ext_factor";
  const double stated = keys.real(key, -1, -1e18);
  if (stated > 0 && stated <= 1) return stated;
  if (stated >= 0) keys.doubt(keys.whole(key), "but YaRN takes one above 0 and up to 1");
  return 1;
}

// The converter stores a config's attention_factor here, which replaces YaRN's gain. Failing that
// it stores attn_factor, which multiplies the gain and is used to cancel it.
inline void obey_stated_gain(Keys& keys, GgmlRope& op) {
  const char* const key = "rope.scaling.yarn_attn_factor";
  if (!keys.states(key) || op.ext_factor == 0 || op.freq_scale == 1) return;
  const Real usual = ggml::yarn_gain(op.freq_scale);
  const Real stated = keys.real(key, 1);
  if (stated.value != 1 && abs((stated * usual).value - 1) < 1e-3) {
    keys.doubt(keys.whole(key), "which may be YaRN's gain, or a factor that cancels it");
  }
  op.attn_factor = (stated / usual * keys.real("rope.scaling.attn_factor", 1)).value;
}

inline void read_scaling(Keys& keys, const Architecture& row, GgmlRope& op) {
  const std::string type = read_scaling_type(keys);
  if (type != "none") op.freq_scale = read_stored_scale(keys);
  op.ext_factor = type == "yarn" ? 1 : 0;
  if (row.quirks.has(Quirk::own_yarn_switch)) {
    op.beta_fast = 8;
    const double stored = keys.real("rope.scaling.yarn_ext_factor", -1, -1e18);
    if (stored >= 0) op.ext_factor = stored;
    if (op.ext_factor == 0) op.attn_factor = keys.real("rope.scaling.yarn_attn_factor", 1);
  }
  if (keys.obeys_file && type == "yarn" && !row.quirks.has(Quirk::own_yarn_switch)) {
    op.ext_factor = read_stated_ext_factor(keys);
  }
  const bool obeys_ramp = keys.obeys_file && op.ext_factor != 0;
  if (obeys_ramp) op.truncate = keys.flag("rope.scaling.yarn_truncate", true);
  if (obeys_ramp || row.quirks.has(Quirk::betas)) {
    op.beta_fast = keys.real("rope.scaling.yarn_beta_fast", op.beta_fast);
    op.beta_slow = keys.real("rope.scaling.yarn_beta_slow", op.beta_slow);
  }
  const double multiplier = read_log_multiplier(keys, row);
  if (op.ext_factor != 0) {
    op.n_ctx_orig = read_original_length(keys);
    const auto magnitude = [&](double mscale) {
      return ggml::yarn_gain(min(op.freq_scale, 1.0), mscale);
    };
    const bool has_gain = multiplier == 0 || !row.quirks.has(Quirk::no_yarn_gain);
    const Real gain = has_gain ? magnitude(1) / magnitude(multiplier) : 1;
    op.attn_factor = (gain / ggml::yarn_gain(op.freq_scale)).value;
  }
  op.attn_factor = (Real(op.attn_factor) * keys.real("rope.scaling.attn_factor", 1)).value;
}

inline void adapt_to_sliding(Keys& keys, const Sliding& rule, GgmlRope& op) {
  if (rule.base != Sliding::same_base || keys.obeys_file) {
    op.freq_base =
        keys.real("rope.freq_base_swa", rule.base == Sliding::own_or_1e4 ? 1e4 : op.freq_base);
  }
  if (rule.scale == Sliding::stored_scale) op.freq_scale = read_stored_scale(keys);
  if (rule.scale == Sliding::no_scale || rule.scale == Sliding::plain) op.freq_scale = 1;
  if (rule.scale == Sliding::plain) op.attn_factor = 1;
}

// Without freq_factors, which may depend on the length.
inline GgmlRope read_op(Keys& keys, const Architecture& row, Layer kind) {
  GgmlRope op;
  read_window(keys, row, kind, op);
  read_mode(keys, row, op);
  if (row.quirks.has(Quirk::fixed_base) && !keys.obeys_file) return op;
  op.freq_base = keys.real("rope.freq_base", 1e4);
  if (row.quirks.has(Quirk::unscaled_whole_head) && !keys.obeys_file) return op;
  const double alpha = row.quirks.has(Quirk::alpha) ? keys.real("rope.scaling.alpha", 0, 0) : 0;
  if (alpha > 0 && op.head_dim > 2) {
    op.freq_base = (op.freq_base * pow(alpha, Real(op.head_dim) / (op.head_dim - 2))).value;
  }
  read_scaling(keys, row, op);
  if (kind == Layer::local) adapt_to_sliding(keys, row.sliding, op);
  // Where the softmax scale takes the gain too, no one number says what the config meant.
  if (!row.quirks.has(Quirk::softmax_gain)) obey_stated_gain(keys, op);
  return op;
}

}  // namespace ropekit::detail::gguf
