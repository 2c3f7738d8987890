// The columns of the table of architectures. By default, every layer takes the file's base and
// scaling over its first rope.dimension_count dims.
#pragma once

#include <string_view>

#include "ropekit/read/enum_set.hpp"
#include "ropekit/read/ggml_op.hpp"

namespace ropekit::detail::gguf {

// Which tensors divide the frequencies.
enum class Tensors {
  none,
  freqs,           // rope_freqs, if the file has it
  required_freqs,  // it must
  long_and_short,  // rope_factors_long and rope_factors_short, if the file has them
  by_type,         // those two under the scaling type longrope, else rope_freqs
};

// The layers with a sliding window.
struct Sliding {
  enum Base {
    same_base,    // rope.freq_base_swa is not read
    own_or_same,  // it is, and defaults to the full layers' base
    own_or_1e4,   // it defaults to 10000
  };
  enum Scale {
    same_scale,
    stored_scale,  // the file's factor, even under the scaling type none
    no_scale,      // a factor of 1
    plain,         // that, and a gain of 1
  };
  // L for a sliding layer and G for a full one. sliding_window_pattern changes the period, or has a
  // flag for each layer; with "?" it must. Empty if no layer slides.
  std::string_view cycle{};
  Base base = same_base;
  Scale scale = same_scale;
  bool needs_window = false;  // no layer slides unless attention.sliding_window is positive
  bool takes_tensors = true;
  bool full_rotates = true;
};

// What switches single layers off, besides the cycle.
enum class Skips {
  nothing,
  without_kv_heads,  // attention.head_count_kv is 0
  recurrent,         // attention.recurrent_layers; else all but every full_attention_interval-th
  by_rope_pattern,   // attention.rope_pattern is false
};

// Keys that few architectures read, and rules that few have. Each is dealt with in one place.
enum class Quirk {
  whole_head,           // rope.dimension_count must be the head's width
  betas,                // reads yarn_beta_fast and yarn_beta_slow
  own_yarn_switch,      // reads yarn_ext_factor and yarn_attn_factor, and beta_fast defaults to 8
  log_multiplier,       // reads yarn_log_multiplier
  tenth_multiplier,     // which is stored as a tenth
  no_yarn_gain,         // with that multiplier, the gain is 1
  softmax_gain,         // the softmax scale takes the square of YaRN's gain
  latent,               // the last dims turn, in a head of attention.key_length_mla
  alpha,                // rope.scaling.alpha grows the base
  finetuned_switch,     // a false rope.scaling.finetuned turns RoPE off
  halved_full_window,   // full layers turn half of rope.dimension_count
  rotates_if_32,        // with another number of layers, it has ALiBi
  slides_if_64,         // with another number of layers, all are alike
  dense_lead_rotates,   // so do the full layers below leading_dense_block_count
  cycle_needs_window,   // without sliding layers, all rotate
  zero_window_is_off,   // with a sliding_window of 0 none slides, and all but the last rotate
  decision_layers,      // the last decision.block_count layers do not rotate
  loops,                // the layers run num_loops times
  fixed_base,           // base 10000 and no scaling, whatever the file says
  unscaled_whole_head,  // neither scaling nor rope.dimension_count is read
};

struct Architecture {
  std::string_view names{};
  ggml::Mode mode = ggml::neox;
  bool may_have_sections = false;  // MROPE, if the first two sections are positive
  // The converter turns the source's half pairing into adjacent, or with sections the other way.
  bool reordered = false;
  Tensors tensors = Tensors::none;
  Sliding sliding{};
  std::string_view rotating = "G";  // a cycle, with - for a layer that does not rotate
  Skips skips = Skips::nothing;
  int interval{};  // the default of full_attention_interval; 0 if it is required
  EnumSet<Quirk> quirks{};
  std::string_view refusal{};  // why no plan can be given
};

}  // namespace ropekit::detail::gguf
