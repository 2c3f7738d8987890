// A layer's Attention as a list of facts, which `diff` compares and `ropekit plan` prints.
#pragma once

#include <string>
#include <vector>

#include "ropekit/diagnose/difference.hpp"
#include "ropekit/plan/attention.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit::detail {

struct AttentionFact {
  Difference::Kind kind;
  const char* name;
  std::string text;
  std::vector<double> values;  // all that the text states, without its rounding
};

inline constexpr const char* no_fact = "none";

inline const char* name_of(LayerKind kind) {
  constexpr const char* names[] = {"none", "full", "sliding", "latent"};
  return names[static_cast<int>(kind)];
}

inline std::vector<double> as_numbers(auto... values) { return {static_cast<double>(values)...}; }

inline AttentionFact norm_fact(const char* name, const Norm& norm) {
  if (norm.kind == Norm::Kind::none) return {Difference::Kind::norm, name, no_fact, {}};
  constexpr const char* weights[] = {"no weights", "weights shared by the heads",
                                     "weights for each head"};
  return {Difference::Kind::norm, name,
          message("{} of {}, {} the rotation, epsilon {}, {}{}{}",
                  norm.kind == Norm::Kind::rms ? "RMSNorm" : "LayerNorm",
                  norm.whole_projection ? "the whole projection" : "each head",
                  norm.after_rotation ? "after" : "before", significant(norm.epsilon, 6),
                  weights[static_cast<int>(norm.weights)], norm.plus_one ? ", plus 1" : "",
                  norm.has_bias ? ", with a bias" : ""),
          as_numbers(norm.kind, norm.whole_projection, norm.after_rotation, norm.epsilon,
                     norm.weights, norm.plus_one, norm.has_bias)};
}

// In the order in which a layer works. Every Attention gives the same names.
inline std::vector<AttentionFact> facts_of(const Attention& a) {
  using Kind = Difference::Kind;
  const auto number = [](Kind which, const char* name, double value) -> AttentionFact {
    return {which, name, is_zero(value) ? no_fact : message("{}", significant(value, 6)), {value}};
  };
  std::string kind = name_of(a.kind);
  if (a.window != 0) {
    kind += message(a.is_chunked ? ", in chunks of {} tokens" : ", over {} tokens", a.window);
  }
  if (a.key_layers_back != 0)
    kind += message(", with the keys of {} layers before", a.key_layers_back);
  AttentionFact by_position{Kind::query_scale, "scale of Q", no_fact, {}};
  if (const auto [beta, period, offset] = a.query_scale; !is_zero(beta)) {
    by_position.text =
        message("1 + {} ln(1 + floor({} / {}))", significant(beta, 6),
                offset == 0 ? "position" : message("(position + {})", offset), period);
    by_position.values = as_numbers(beta, period, offset);
  }
  return {{Kind::layer_kind, "kind", kind,
           as_numbers(a.kind, a.window, a.is_chunked, a.key_layers_back)},
          {Kind::heads, "heads",
           message("{} of Q and {} of K, of {} dims", a.query_heads, a.key_heads, a.head_dim),
           as_numbers(a.query_heads, a.key_heads, a.head_dim)},
          number(Kind::clip, "clip", a.clip),
          norm_fact("norm of Q", a.query_norm),
          norm_fact("norm of K", a.key_norm),
          by_position,
          number(Kind::softmax_scale, "softmax scale", a.softmax_scale),
          number(Kind::softcap, "softcap", a.softcap)};
}

}  // namespace ropekit::detail
