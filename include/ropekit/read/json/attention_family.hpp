// As with the rotations, a type's attention is a row of defaults and at most one function, which
// edits a draft. The reader in attention.hpp knows no model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/plan/attention.hpp"
#include "ropekit/read/json/spec.hpp"

namespace ropekit::detail::config {

struct AttentionDraft;

inline constexpr int max_heads = 1 << 24;

// Which layers are full, which slide, and which have no attention.
struct LayerRule {
  enum Source {
    all_full,
    all_windowed,  // all slide if there is a window
    as_rotated,    // the Draft's layers, in which those that do not rotate do not attend
    nope_is_full,  // the same, but those have full attention
    listed,        // layer_types, or else `cycle`
  };
  constexpr LayerRule(Source kind = all_full) : source(kind) {}
  constexpr LayerRule(const char* letters) : source(listed), cycle(letters) {}

  Source source;
  std::string_view cycle{};
};

// Its numbers are what transformers assumes for a missing key.
struct AttentionFamily {
  // Model types, with spaces between. A wrapper stands for a text config that names no type.
  std::string_view names{};
  struct {
    int query{}, key{};  // a `key` of 0 stands for one for each query head
  } heads{};
  bool is_latent = false;
  Norm norm{};  // of Q and of K
  LayerRule layers{};
  std::int64_t window{};       // 0 stands for none
  std::string_view refusal{};  // what the type does that an Attention cannot say
  void (*read)(AttentionDraft&){};
};

// Short forms for the table.
constexpr Norm head_rms(double epsilon) {
  return {.kind = Norm::Kind::rms, .epsilon = epsilon, .weights = Norm::Weights::shared};
}
constexpr Norm centred_rms(double epsilon) {
  Norm norm = head_rms(epsilon);
  norm.plus_one = true;
  return norm;
}
constexpr Norm bare_rms(double epsilon) { return {.kind = Norm::Kind::rms, .epsilon = epsilon}; }
constexpr Norm whole_rms(double epsilon) {
  return {.kind = Norm::Kind::rms,
          .epsilon = epsilon,
          .weights = Norm::Weights::per_head,
          .whole_projection = true};
}
constexpr Norm layer_norm(Norm::Weights weights, bool has_bias) {
  return {.kind = Norm::Kind::layer, .epsilon = 1e-5, .weights = weights, .has_bias = has_bias};
}
constexpr Norm after_rotation(Norm norm) {
  norm.after_rotation = true;
  return norm;
}

// The text config and those round it.
inline std::vector<Field> configs_of(const Draft& text) {
  std::vector<Field> configs = text.wrappers;
  configs.push_back(text.config);
  return configs;
}

// The attention of a text model, as far as its type knows it.
struct AttentionDraft {
  AttentionDraft(const Draft& draft, const AttentionFamily& family)
      : text(draft), layers(draft.layers), norm(family.norm), window(family.window) {
    query_heads =
        text.config.agreed(head_count_keys()).integer_or(family.heads.query, 1, max_heads);
    const Field keys = text["num_key_value_heads"];
    key_heads = keys.is_null() ? 0 : keys.integer_or(family.heads.key, keys ? 1 : 0, max_heads);

    const LayerRule::Source source = family.layers.source;
    if (window > 0 || source == LayerRule::all_windowed) window_keys = {"sliding_window"};
    if (source == LayerRule::nope_is_full) replace(Layer::none, Layer::global);
    if (source == LayerRule::all_full) layers.assign(count(), Layer::global);
    if (source == LayerRule::listed) list_or(family.layers.cycle);
    if (source == LayerRule::all_windowed) {
      layers.assign(count(), read_window() > 0 ? Layer::local : Layer::global);
    }
    if (family.read != nullptr) family.read(*this);
  }

  Field operator[](std::string_view key) const { return text[key]; }

  void refuse(std::string_view reason) const {
    text.report().fail(ErrorCode::unsupported, message("the attention of {} is not described: {}",
                                                       text.title(), std::string(reason)));
  }

  // ---- Layers ----

  const Draft& text;
  Layers layers;              // here Layer::none has no attention, and Layer::local slides
  bool ends_in_full = false;  // whatever layer_types says

  std::size_t count() const { return text.layers.size(); }
  void replace(Layer from, Layer to) { std::replace(layers.begin(), layers.end(), from, to); }

  // Takes the layers from a list of their types, or else from a cycle of letters.
  void list_or(std::string_view cycle, const KeyList& keys = {"layer_types"}) {
    const Field list = text.config.any(keys);
    if (list) list.list_size(count(), longest_list);
    layers = list ? layers_by_type(list, count()) : repeat_cycle(cycle, count());
  }

  // ---- What the layers have in common ----

  Norm norm;
  KeyList epsilon_keys{"rms_norm_eps"};
  std::int64_t window;
  KeyList window_keys{};  // empty if no key gives the type a window
  bool is_chunked = false;
  int query_heads{}, key_heads{};
  int head_dim{};  // of the layers that do not rotate; 0 stands for that of the family's RoPE
  double clip{}, softcap{};
  QueryScale query_scale{};
  double scale{};         // 0 stands for 1 / sqrt(head_dim)
  double multiplier = 1;  // a constant factor of Q or K

  // Unlike the rotation's reader, this knows every type's default number of heads.
  int hidden_size_per_head(int widening = 1) const {
    const Field hidden = text["hidden_size"];
    return widening * hidden.integer_or(text.sizes.hidden, query_heads, max_heads) / query_heads;
  }

  // Null switches the window off, and then this gives 0.
  std::int64_t read_window() const {
    const Field given = text.config.any(window_keys);
    return given ? given.length_or(0) : given.is_null() ? 0 : window;
  }

  // ---- How they differ ----

  bool has_heads_per_layer = false;  // per_layer_config may hold head counts
  std::size_t reusing_layers{};      // so many last layers take the keys of an earlier one
  void (*finish)(const AttentionDraft&, std::size_t layer, Attention&){};
};

}  // namespace ropekit::detail::config
