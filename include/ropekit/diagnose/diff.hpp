// How two plans differ, and so two models. `diagnose` reports its measurements in the same terms.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ropekit/diagnose/attention.hpp"
#include "ropekit/read/model.hpp"
#include "ropekit/read/named_scheme.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit {

namespace detail {

// Float32 keys and tensors, and a converter's float32 steps, stay well inside this.
inline bool is_close(double a, double b) { return abs(a - b) <= 1e-5 * max(abs(a), abs(b)); }

// Returns the ratio as a number above 1, or 0 if a frequency is stopped or the signs differ.
inline double ratio_of(double a, double b) {
  return is_stopped(a) || is_stopped(b) || (a < 0) != (b < 0) ? 0 : max(a / b, b / a);
}

inline std::int64_t position_that_matters(double radians_per_position) {
  return static_cast<std::int64_t>(
      min(significant(std::ceil(0.1 / radians_per_position), 2), 1e18));
}

// Adjacent pairs that stand still at the end of a window are the same as a narrower window.
inline int rotating_width(const Plan& plan) {
  int width = plan.rotary_dim;
  while (plan.pairing == Pairing::adjacent && is_close(plan.gain, 1) && width > 2 &&
         is_stopped(plan.inv_freq[width / 2 - 1])) {
    width -= 2;
  }
  return width;
}

inline std::string window_text(const Plan& plan) {
  return message("dims {} to {} of {}", plan.rotary_offset,
                 plan.rotary_offset + plan.rotary_dim - 1, plan.head_dim);
}

inline std::optional<Difference> compare_frequencies(const Plan& a, const Plan& b) {
  Difference difference{.kind = Difference::Kind::frequencies};
  const int pairs = min(a.rotary_dim, b.rotary_dim) / 2;
  double widest_gap = 0;
  bool has_ratio = true;
  for (int i = 0; i < pairs; ++i) {
    const double x = a.inv_freq[i];
    const double y = b.inv_freq[i];
    if (is_close(x, y) || (is_stopped(x) && is_stopped(y))) continue;
    difference.pairs.push_back(i);
    difference.ratio = max(difference.ratio, ratio_of(x, y));
    has_ratio = has_ratio && ratio_of(x, y) != 0;
    widest_gap = max(widest_gap, abs(x - y));
  }
  if (difference.pairs.empty()) return std::nullopt;
  if (!has_ratio) difference.ratio = 0;
  difference.from_position = position_that_matters(widest_gap);
  difference.message =
      message("{} of {} frequencies differ, {} ({}); that matters from about position {}",
              difference.pairs.size(), pairs,
              has_ratio ? message("by up to {} times", 1 + significant(difference.ratio - 1, 2))
                        : "some by standing still or turning backwards",
              numbered("pair", difference.pairs), difference.from_position);
  return difference;
}

inline std::optional<Difference> compare_axes(const Plan& a, const Plan& b) {
  Difference difference{.kind = Difference::Kind::axes};
  double fastest = 0;
  for (int i = 0; i < min(a.rotary_dim, b.rotary_dim) / 2; ++i) {
    const double frequency = min(abs(a.inv_freq[i]), abs(b.inv_freq[i]));
    if (a.axis[i] == b.axis[i] || is_stopped(frequency)) continue;
    difference.pairs.push_back(i);
    fastest = max(fastest, frequency);
  }
  if (difference.pairs.empty()) return std::nullopt;
  const int first = difference.pairs[0];
  difference.from_position = position_that_matters(fastest);
  difference.message = message(
      "the position axis differs in {} (pair {}: axis {} against {}); that matters once two axes "
      "are about {} apart",
      numbered("pair", difference.pairs), first, a.axis[first], b.axis[first],
      difference.from_position);
  return difference;
}

// Both plans rotate. The differences name no layer.
inline std::vector<Difference> compare_plans(const Plan& a, const Plan& b) {
  using Kind = Difference::Kind;
  std::vector<Difference> found;
  const bool has_same_pairs =
      a.rotary_dim == b.rotary_dim || rotating_width(a) == rotating_width(b);
  if (!has_same_pairs || a.head_dim != b.head_dim || a.rotary_offset != b.rotary_offset) {
    found.push_back({Kind::window, message("{} turn, against {}", window_text(a), window_text(b))});
  }
  if (a.pairing != b.pairing && max(a.rotary_dim, b.rotary_dim) > 2) {
    found.push_back({Kind::pairing, message("the pairing is {}, against {}", name_of(a.pairing),
                                            name_of(b.pairing))});
  }
  if (const auto other = compare_frequencies(a, b); has_same_pairs && other)
    found.push_back(*other);
  const auto compare = [&](Kind kind, const char* name, double x, double y) {
    if (is_close(x, y)) return;
    found.push_back(
        {.kind = kind,
         .message = message("the {} is {}, against {}", name, significant(x, 6), significant(y, 6)),
         .ratio = ratio_of(x, y)});
  };
  compare(Kind::gain, "gain", a.gain, b.gain);
  compare(Kind::softmax_multiplier, "softmax multiplier", a.softmax_multiplier,
          b.softmax_multiplier);
  if (const auto other = compare_axes(a, b); has_same_pairs && other) found.push_back(*other);
  return found;
}

// A plan does not know its theta. `first` is the plan of `a` for a sequence of `tokens`.
inline void name_theta(const Spec& a, Spec b, const Plan& first, std::int64_t tokens,
                       std::vector<Difference>& found) {
  const auto of_kind = [&](Difference::Kind kind) {
    return std::find_if(found.begin(), found.end(),
                        [&](const Difference& each) { return each.kind == kind; });
  };
  if (is_close(a.theta, b.theta)) return;
  std::string text = message("theta is {}, against {}", a.theta, b.theta);
  if (const auto frequencies = of_kind(Difference::Kind::frequencies); frequencies != found.end()) {
    b.theta = a.theta;
    b.reversed = a.reversed;
    const Result<Plan> rest = make_plan(b, tokens);
    if (rest && compare_frequencies(first, *rest)) text += ", and the scaling differs too";
    frequencies->message = text + "; " + frequencies->message;
  } else if (of_kind(Difference::Kind::window) != found.end()) {  // It has no pairs to compare.
    found.push_back({Difference::Kind::frequencies, text});
  }
}

// Compares at one length, and then just before the next change or at twice the last one, where a
// scheme that changes with each token has had room to show.
inline Result<std::vector<Difference>> compare_specs(const Spec& a, const Spec& b,
                                                     std::int64_t length, bool ignores_pairing) {
  Plan first{};
  Plan second{};
  std::vector<Difference> found;
  const auto compare_at = [&](std::int64_t tokens, std::int64_t from_length) -> Status {
    ROPEKIT_TRY(fill_plan(a, tokens, first));
    ROPEKIT_TRY(fill_plan(b, tokens, second));
    if (ignores_pairing) second.pairing = first.pairing;
    std::vector<Difference> differences = compare_plans(first, second);
    name_theta(a, b, first, tokens, differences);
    for (Difference& difference : differences) {
      const auto is_same = [&](const Difference& old) { return old.message == difference.message; };
      if (std::any_of(found.begin(), found.end(), is_same)) continue;
      difference.from_length = from_length;
      found.push_back(std::move(difference));
    }
    return {};
  };
  ROPEKIT_TRY(compare_at(length, 0));
  if (length != 0) return found;
  const std::set<std::int64_t> limits{first.max_length, second.max_length, max_sequence_length};
  for (auto limit = limits.begin(); *limit < max_sequence_length; ++limit) {
    ROPEKIT_TRY(compare_at(min(2 * *limit, *std::next(limit)), *limit + 1));
  }
  return found;
}

inline bool may_be_reordered(const Model& a, const Model& b, const Spec& first,
                             const Spec& second) {
  return a.source_pairing == second.pairing || b.source_pairing == first.pairing;
}

inline std::vector<Difference> compare_layers(const Model& a, const Model& b) {
  std::vector<Difference> found;
  if (a.layer_count() != b.layer_count()) {
    Difference& extra = found.emplace_back();
    extra.message = message("there are {} layers, against {}", a.layer_count(), b.layer_count());
    const int end = max(a.layer_count(), b.layer_count());
    for (int i = min(a.layer_count(), b.layer_count()); i < end; ++i) extra.layers.push_back(i);
  }
  for (const Model* const rotating : {&a, &b}) {
    const Model* const still = rotating == &a ? &b : &a;
    std::vector<int> layers;
    for (std::size_t i = 0; i < min(a.layers().size(), b.layers().size()); ++i) {
      if (rotating->layers()[i] == Model::no_plan || still->layers()[i] != Model::no_plan) continue;
      layers.push_back(static_cast<int>(i));
    }
    if (layers.empty()) continue;
    found.push_back({Difference::Kind::layers,
                     message("{}: only the {} model rotates", numbered("layer", layers),
                             rotating == &a ? "first" : "second"),
                     layers});
  }
  return found;
}

// A GGUF file leaves its tower to another file, and converters drop the other rotations that
// llama.cpp does not run. So its lack of one is no difference.
inline Result<std::vector<Difference>> compare_others(const Model& a, const Model& b, int layer,
                                                      std::int64_t length) {
  const Spec* const first = a.spec(layer);
  const Spec* const second = b.spec(layer);
  if (first != nullptr && second != nullptr) {
    const bool is_text = layer != vision_layer;
    return compare_specs(*first, *second, is_text ? length : 0,
                         mtp_number(layer) >= 0 && may_be_reordered(a, b, *first, *second));
  }
  const Model& lacking = first == nullptr ? a : b;
  if (first == second || (lacking.is_gguf && !lacking.layer(layer)))
    return std::vector<Difference>{};
  return std::vector<Difference>{
      {Difference::Kind::layers,
       message("only the {} model has {}", first != nullptr ? "first" : "second",
               lacking.layer(layer) ? "one that rotates" : "one that ropekit knows")}};
}

// Counts must be equal, and other numbers close.
inline bool is_same_value(double a, double b) {
  return a == std::floor(a) && b == std::floor(b) ? a == b : is_close(a, b);
}

// The differences name no layer.
inline std::vector<Difference> compare_attention(const Model& a, const Model& b, int layer) {
  const Attention first = *a.attention(layer);
  Attention second = *b.attention(layer);
  if (a.is_gguf != b.is_gguf) {  // The converter adds the 1 to the weights.
    second.query_norm.plus_one = first.query_norm.plus_one;
    second.key_norm.plus_one = first.key_norm.plus_one;
  }
  // What the plans' multipliers explain has been reported with those.
  if (is_close(first.softmax_scale / a.layer(layer)->softmax_multiplier,
               second.softmax_scale / b.layer(layer)->softmax_multiplier)) {
    second.softmax_scale = first.softmax_scale;
  }
  const std::vector<AttentionFact> ours = facts_of(first);
  const std::vector<AttentionFact> theirs = facts_of(second);
  const bool both_attend = first.kind != LayerKind::none && second.kind != LayerKind::none;
  std::vector<Difference> found;
  for (std::size_t i = 0; i < (both_attend ? ours.size() : 1); ++i) {
    const auto& [kind, name, text, values] = ours[i];
    const std::vector<double>& others = theirs[i].values;
    if (std::equal(values.begin(), values.end(), others.begin(), others.end(), is_same_value))
      continue;
    found.push_back({kind, message("{}: {}; against {}", name, text, theirs[i].text)});
    if (kind == Difference::Kind::softmax_scale) {
      found.back().ratio = ratio_of(first.softmax_scale, second.softmax_scale);
    }
  }
  return found;
}

// Layers that differ in the same way share a Difference.
inline void add_attention_differences(const Model& a, const Model& b,
                                      std::vector<Difference>& found) {
  if (!a.attentions || !b.attentions) return;
  std::map<std::string, std::size_t> by_message;
  for (int layer = 0; layer < min(a.layer_count(), b.layer_count()); ++layer) {
    for (const Difference& difference : compare_attention(a, b, layer)) {
      const auto [entry, is_new] = by_message.try_emplace(difference.message, found.size());
      if (is_new) found.push_back(difference);
      found[entry->second].layers.push_back(layer);
    }
  }
  for (const auto& [text, index] : by_message) {
    found[index].message = numbered("layer", found[index].layers) + ", " + text;
  }
}

}  // namespace detail

/// How the layers of `a` and `b` rotate differently, in a sequence of `length` tokens, or with 0 at
/// any length; and how their Attention differs, if both have it described. Float32 rounding is no
/// difference, nor is what the GGUF converter makes up for in the weights. A difference between
/// vision towers, indexers or multi-token-prediction layers has no `layers`.
/// Errors: as make_plan.
inline Result<std::vector<Difference>> diff(const Model& a, const Model& b,
                                            std::int64_t length = 0) {
  std::vector<Difference> found = detail::compare_layers(a, b);
  std::map<std::pair<std::size_t, std::size_t>, std::vector<int>> layers_by_specs;
  for (std::size_t i = 0; i < detail::min(a.layers().size(), b.layers().size()); ++i) {
    if (a.layers()[i] == Model::no_plan || b.layers()[i] == Model::no_plan) continue;
    layers_by_specs[{a.layers()[i], b.layers()[i]}].push_back(static_cast<int>(i));
  }
  for (const auto& [indices, layers] : layers_by_specs) {
    const Spec& first = a.specs()[indices.first];
    const Spec& second = b.specs()[indices.second];
    const auto differences =
        detail::compare_specs(first, second, length, detail::may_be_reordered(a, b, first, second));
    ROPEKIT_TRY(differences);
    for (Difference difference : *differences) {
      const std::int64_t shortest = difference.from_length;
      difference.layers = layers;
      difference.message =
          detail::numbered("layer", layers) +
          (shortest > 0 ? detail::message(", past {} tokens: ", shortest - 1) : ": ") +
          difference.message;
      found.push_back(std::move(difference));
    }
  }
  detail::add_attention_differences(a, b, found);
  std::set<int, std::greater<>> others;
  for (const Model* const model : {&a, &b}) {
    others.insert(model->other_layers().begin(), model->other_layers().end());
  }
  for (const int layer : others) {
    const auto differences = detail::compare_others(a, b, layer, length);
    ROPEKIT_TRY(differences);
    for (const Difference& difference : *differences) {
      found.emplace_back(difference).message =
          detail::layer_title(layer) + ": " + difference.message;
    }
  }
  return found;
}

}  // namespace ropekit
