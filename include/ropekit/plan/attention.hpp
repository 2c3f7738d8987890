// What a layer does between its Q and K projections and its softmax, beside the rotation.
#pragma once

#include <cstdint>

namespace ropekit {

/// What a layer attends to.
enum class LayerKind {
  none,     ///< No softmax self-attention: Mamba, linear or cross-attention, a convolution, an MLP.
  full,     ///< Itself, and every token before it.
  sliding,  ///< The tokens of a window; see Attention::window.
  latent,   ///< Every token, through DeepSeek's compressed keys. The plan rotates part of a head.
};

/// The norm of Q or of K. Norms inside a latent layer's projections belong to those.
struct Norm {
  enum class Kind {
    none,
    rms,    ///< x / sqrt(mean(x^2) + epsilon) * w.
    layer,  ///< LayerNorm, which subtracts the mean first. No kernel does it.
  };
  /// The shape of the weights in the checkpoint.
  enum class Weights {
    none,      ///< It has none: w is 1.
    shared,    ///< [head_dim], for every head.
    per_head,  ///< [heads x head_dim].
  };

  Kind kind{};
  double epsilon{};  ///< It is added to the mean square.
  Weights weights{};
  /// w is 1 + what this file stores. It is false in Gemma's GGUF files, which hold that sum.
  bool plus_one = false;
  bool has_bias = false;          ///< Only a LayerNorm can.
  bool whole_projection = false;  ///< One mean over all heads of a token, not one for each head.
  bool after_rotation = false;    ///< The norm follows the rotation.
};

/// Multiplies Q at position p by 1 + beta x ln(1 + floor((p + offset) / period)), after its norm
/// and rotation, as Llama 4 and Ministral 3 do. A `beta` of 0 means that there is none.
struct QueryScale {
  double beta{};
  std::int64_t period{};  ///< In tokens.
  std::int64_t offset{};
};

/// One layer, from its Q and K projections to its softmax. Plain data: get one from
/// Model::attention or an emitted header, and hand it to `as_query` and `as_key`. If `kind` is
/// `none`, so is all else.
struct Attention {
  LayerKind kind{};
  int query_heads{}, key_heads{};  ///< In the whole layer, before any split between ranks.
  int head_dim{};                  ///< Of Q and of K. V's may differ.
  /// In a sliding layer a token sees this many tokens: itself, and those just before it.
  std::int64_t window{};
  /// The window does not slide: a token sees only its own block of `window` tokens (Llama 4).
  bool is_chunked = false;
  /// If not 0, the layer makes no K: it takes the normed and rotated keys of the layer so many
  /// before it (Gemma 3n and 4). Its `key_norm` is then `none`.
  int key_layers_back{};
  /// If not 0, Q and K are first clamped to [-clip, clip] (`clip_qkv`). No kernel does it.
  double clip{};
  Norm query_norm{}, key_norm{};
  QueryScale query_scale{};
  /// All that multiplies Q . K, the plan's `softmax_multiplier` included.
  double softmax_scale{};
  /// If not 0, the engine then turns each score s into softcap x tanh(s / softcap).
  double softcap{};
  /// The `origin` of this layer's plans, so that a call can refuse another layer's; 0 takes any.
  std::uint64_t plan_origin{};
};

}  // namespace ropekit
