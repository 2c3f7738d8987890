// A family is a row of defaults and at most one function, which edits a Draft. The reader in
// spec.hpp then turns the Draft into Specs, and knows no model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/read/json/layers.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit::detail::config {

struct Block;
struct Draft;
struct SpecSource;

// What transformers assumes for a missing key. Old wrappers leave such keys out of their text
// config. Where this holds 0, the key is required.
struct Sizes {
  int hidden{}, heads{}, layers{};
  std::int64_t length{};
};

// Which dims of a head rotate.
struct RotatedPart {
  enum Extent {
    whole,   // all, whatever partial_rotary_factor says
    front,   // the first `fraction` of them
    back,    // the last `fraction`
    latent,  // the `width` that follow the `unrotated` ones, as in DeepSeek
  };
  // This rules out {.fraction = 0.5}, which would leave the extent whole.
  constexpr RotatedPart(Extent kind = whole, double share = 1) : extent(kind), fraction(share) {}

  Extent extent;
  double fraction;
  int unrotated{}, width{};
};

// Which row of positions each pair follows.
struct Axes {
  enum Layout {
    text,         // there is one row
    sectioned,    // runs of time, height and width; `sections` is the default of mrope_section
    interleaved,  // time, height and width in turn; likewise
    blocks,       // a diffusion transformer's; `sections` counts dims
    patches,      // a vision tower's row and column
    own,          // several, which the family's function lays out
  };
  Layout layout = text;
  int sections[max_axes]{};
  // There is one row unless the config has sections. mrope_interleaved then makes them interleaved.
  bool is_optional = false;
};

// A sparse-attention indexer. Its heads have a width of their own, of which as many dims rotate as
// in its layer.
struct Indexer {
  Field width;
  int usual_width = 128;  // if it is 0, the config must give one
  Pairing pairing = Pairing::half;
  bool rotates_last_dims = false;  // else the first
};

// Gives the kind of a multi-token-prediction (MTP) layer, by its number from 0.
using MtpKind = Layer (*)(const Draft&, std::size_t number);

// The defaults are Llama's. Each of the first three members holds names with spaces between.
struct Family {
  std::string_view names{};     // model types
  std::string_view wrappers{};  // types whose text config is of this family, if it names no type
  std::string_view classes{};   // in `architectures`; they run as this family whatever the type
  Pairing pairing = Pairing::half;
  Sizes sizes{};
  int head_dim{};  // 0 stands for hidden_size / num_attention_heads
  double theta = 1e4;
  RotatedPart dims{};  // write front(fraction) or latent(unrotated, width)
  Axes axes{};
  std::string_view block{};    // JSON, for a config with neither rope_scaling nor rope_parameters
  std::string_view refusal{};  // why no plan can be given
  void (*read)(Draft&){};      // all else that is special to the family
  MtpKind mtp{};               // null unless it is settled how such layers rotate
};

// Short forms for the tables.
inline constexpr Pairing adjacent = Pairing::adjacent;
inline constexpr Axes mrope_if_given{.layout = Axes::sectioned, .is_optional = true};
constexpr RotatedPart front(double fraction) { return {RotatedPart::front, fraction}; }
constexpr RotatedPart latent(int unrotated, int width) {
  RotatedPart part(RotatedPart::latent);
  part.unrotated = unrotated;
  part.width = width;
  return part;
}

// A default, and the top-level keys that replace it. They are read only if a layer needs them.
struct Setting {
  double otherwise{};
  KeyList keys{};
  bool may_list_layers = false;  // the key may hold a list with a value for each layer

  bool operator==(const Setting&) const = default;
};

// How one kind of layer rotates.
struct Rope {
  explicit Rope(const Family& family)
      : pairing(family.pairing),
        head_dim{static_cast<double>(family.head_dim), {"head_dim"}},
        theta{family.theta, {"rope_theta"}},
        extent(family.dims.extent),
        fraction{family.dims.fraction, {"partial_rotary_factor"}},
        unrotated{static_cast<double>(family.dims.unrotated), {"qk_nope_head_dim"}},
        width{static_cast<double>(family.dims.width)} {
    if (extent == RotatedPart::latent) width.keys = {"qk_rope_head_dim"};
  }

  Pairing pairing;
  KeyList adjacent_flag{};  // sets the pairing
  Setting head_dim;
  Setting theta;
  RotatedPart::Extent extent;
  Setting fraction;
  Setting unrotated;
  Setting width;  // of the rotated part, in dims. A fraction in the config overrides it
  // These two concern a flat block, which is one without an entry for each layer type.
  bool takes_flat_theta = true;
  bool takes_flat_scaling = true;
};

// The config of a text model, and the configs round it from the outside in.
struct TextConfig {
  Field config;
  std::vector<Field> wrappers{};
  std::string type{};
};

// A text model as far as its family knows it. Its Rope is that of the global layers, and of the
// local ones but for what local() changes.
struct Draft : TextConfig, Rope {
  using Step = void (*)(const SpecSource&, Spec&);
  using Test = std::function<bool(const Json&)>;

  Draft(TextConfig text, const Family& family)
      : TextConfig(std::move(text)),
        Rope(family),
        sizes(family.sizes),
        mtp(family.mtp),
        default_json(family.block.empty() ? Json() : parse_json(family.block)),
        axes(family.axes) {
    if (scaling.is_object() && scaling.size() == 0) scaling = config.absent();
    if (!family.refusal.empty()) refuse(family.refusal);
    if (family.read != nullptr) family.read(*this);
    local_rope = *this;
    for (const auto& edit : local_edits) edit(local_rope);
  }

  // Starts again, as another family.
  void become(const Family& family) { *this = Draft(*this, family); }

  Field operator[](std::string_view key) const { return config[key]; }
  Field block() const { return config.any({"rope_scaling", "rope_parameters"}); }
  Report& report() const { return config.report(); }

  // The name of the model in messages.
  std::string title() const {
    return type.empty() ? "a config without a model_type" : '"' + type + '"';
  }

  void refuse(std::string_view reason) const {
    report().fail(ErrorCode::unsupported,
                  message("{} is not supported: {}", title(), std::string(reason)));
  }

  // Whether a key, at the top level or in the block, is anything but false and 0; empty if absent.
  std::optional<bool> is_on(std::string_view key) const {
    const Field field = config[key] | block()[key];
    if (!field) return std::nullopt;
    const bool is_off = flag_in(field.json()) == false;
    if (is_off) field.mark_read();
    return !is_off;
  }

  // ---- Sizes ----

  Sizes sizes;
  // While one of these two is empty, transformers' spellings count, and they must agree.
  KeyList layer_count_keys{}, hidden_size_keys{};
  KeyList length_keys{"max_position_embeddings", "n_positions", "max_seq_len", "model_max_length"};

  std::int64_t length() const { return config.any(length_keys).length_or(sizes.length); }

  std::size_t layer_count() const {
    const Field count =
        layer_count_keys.empty()
            ? config.agreed({"num_hidden_layers", "n_layer", "n_layers", "num_layers"})
            : config.any(layer_count_keys);
    return static_cast<std::size_t>(count.integer_or(sizes.layers, 1, max_layers));
  }

  // ---- Layers ----

  Layers layers{};                       // if it stays empty, all layers rotate alike
  Field layer_thetas = config.absent();  // replaces the theta of each layer

  void no_rope() { layers.assign(layer_count(), Layer::none); }
  void replace(Layer from, Layer to) { std::replace(layers.begin(), layers.end(), from, to); }

  void require_layer_types() {
    const std::size_t count = layer_count();
    config["layer_types"].list_size(count, longest_list);
    layers = layers_by_type(config["layer_types"], count);
  }

  // Where all layers rotate alike, layer_types matters only if it names a layer that cannot.
  void all_alike(std::size_t count) {
    layers.assign(count, Layer::global);
    const Field types = config["layer_types"];
    for (std::size_t i = 0; types.is_list() && i < min(types.size(), count); ++i) {
      const Field entry = types.at(i);
      if (layer_named(entry.name()) == Layer::local) layers[i] = Layer::local;
      if (can_rotate(entry.name())) continue;
      report().doubt(
          message("{} is {}, but every layer of {} rotates", entry.path(), entry.shown(), title()),
          {types.path()});
    }
  }

  // Takes the layers from layer_types, or else from the letters of a Cycle.
  void cycle(std::string_view letters, const KeyList& period_keys = {}) {
    const Cycle pattern{letters, config.agreed(period_keys)};
    if (const Field types = config["layer_types"]) {
      require_layer_types();
      pattern.check_against(types, layers);
    } else {
      layers = pattern.layers(layer_count());
    }
  }

  // ---- Local layers ----

  std::vector<std::function<void(Rope&)>> local_edits{};
  Rope local_rope = *this;

  // Says how the local layers differ. The edit runs once the family's function has returned.
  void local(std::function<void(Rope&)> edit) { local_edits.push_back(std::move(edit)); }

  // As in Gemma 3: the local layers have their own theta, and rope_scaling serves the global ones.
  // A rope_parameters must then have an entry for each layer type.
  void unscaled_local_layers(const Setting& local_theta) {
    scaling_overlays = true;
    local([local_theta](Rope& rope) {
      rope.theta = local_theta;
      rope.takes_flat_scaling = false;
    });
  }

  // ---- Indexers and MTP layers ----

  std::optional<Indexer> indexer{};
  MtpKind mtp;
  int usual_mtp_layers = 0;

  // transformers lists their types apart. Older configs let layer_types run on past the last layer.
  Field mtp_layer_type(std::size_t number) const {
    return config["mtp_layer_types"].at(number) | config["layer_types"].at(layers.size() + number);
  }

  // ---- Scaling and axes ----

  Json default_json;
  Field scaling = config["rope_scaling"];
  Field parameters = config["rope_parameters"];
  // If set, `scaling` is laid over each layer type's entry in `parameters`. Else it replaces them.
  bool scaling_overlays = false;
  std::string schemes = scheme_names();  // those that the family can have
  // Gives the standard name of a scheme that the family calls `name` in this block.
  std::string (*rename_scheme)(const Block& block, const std::string& name){};
  std::int64_t original_length{};  // the default of the top-level original_max_position_embeddings
  Axes axes;
  Field sections = config.absent();  // hides the block's mrope_section
  std::optional<Family> tower{};     // if the vision config cannot name its own family

  // Runs once the block's scaling is in the Spec. As with that, the caller's scaling overrides it,
  // and the lenient policy forgives its errors.
  Step scale{};
  // Runs last.
  Step finish{};

  Field default_block() const { return config.beside(default_json, "the default rope_parameters"); }
  void read_no_block() { scaling = parameters = config.absent(); }

  // ---- Keys that need no obeying ----

  struct Accepted {
    std::string_view key;  // or, after a *, one word of a key
    Test test;
    std::optional<Layer> kind;  // if set, a key that names the other kind of layer does not pass
  };
  std::vector<Accepted> accepted{};

  // These keys count as read, wherever they stand, if their value passes the test.
  void accept(const KeyList& keys, const Test& test, std::optional<Layer> kind = {}) {
    for (const std::string_view key : keys) accepted.push_back({key, test, kind});
  }
  void accept_number(const KeyList& keys, double number, std::optional<Layer> kind = {}) {
    const auto equals = [number](const Json& value) { return number_in(value) == number; };
    accept(keys, equals, kind);
  }
  void accept_flag(const KeyList& keys, bool flag) {
    accept(keys, [flag](const Json& value) { return flag_in(value) == flag; });
  }
  // The family's published files have these keys, and they change no plan.
  void idle(const KeyList& keys) {
    accept(keys, [](const Json& /*value*/) { return true; });
  }
};

// For the tables: MTP layers are of this kind, unless the config lists another.
template <Layer kind>
Layer mtp_is(const Draft& d, std::size_t number) {
  const Field type = d.mtp_layer_type(number);
  return type && kind != Layer::none ? read_layer_type(type) : kind;
}
inline constexpr MtpKind global_mtp = mtp_is<Layer::global>, local_mtp = mtp_is<Layer::local>;

}  // namespace ropekit::detail::config
