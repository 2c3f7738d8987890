// From a Draft to the Spec of one layer. This knows the standard keys of transformers and vLLM,
// and no model.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "ropekit/read/json/unread.hpp"

namespace ropekit::detail::config {

inline KeyList head_count_keys() {
  return {"num_attention_heads", "n_head", "n_heads", "num_heads"};
}

// For a model whose attention works on `widening` times its hidden size.
inline int hidden_size_per_head(const Draft& d, int widening = 1) {
  constexpr int limit = 1 << 24;
  const Field heads = d.config.agreed(head_count_keys()) | d["decoder_num_attention_heads"];
  const Field hidden = d.hidden_size_keys.empty()
                           ? d.config.agreed({"hidden_size", "n_embd", "d_model"})
                           : d.config.any(d.hidden_size_keys);
  const int hidden_size = hidden.integer_or(d.sizes.hidden, 1, limit);
  const int width = widening * hidden_size / heads.integer_or(d.sizes.heads, 1, limit);
  if (width >= 2 && width <= max_head_dim) return width;
  d.report().fail(ErrorCode::invalid_config,
                  message("{} / {} gives a head_dim of {}; it must be from 2 to {}", hidden.path(),
                          heads.path(), width, max_head_dim));
  return 2;
}

// Empty if neither the config nor the family gives one.
inline std::optional<int> read_dims(const SpecSource& source, const Setting& setting, int limit) {
  const Field field = source.field_of(setting);
  if (!field && setting.otherwise == 0) return std::nullopt;
  return field.integer_or(static_cast<int>(setting.otherwise), 2, limit);
}

inline int read_latent_dims(const SpecSource& source, const Setting& setting, int least) {
  return source.field_of(setting).integer_or(static_cast<int>(setting.otherwise), least,
                                             max_head_dim);
}

inline int read_head_dim(const SpecSource& source) {
  const Rope& rope = source.rope();
  if (rope.extent == RotatedPart::latent) {
    const int unrotated = read_latent_dims(source, rope.unrotated, 0);
    return unrotated + read_latent_dims(source, rope.width, 2);
  }
  const std::optional<int> given = read_dims(source, rope.head_dim, max_head_dim);
  return given ? *given : hidden_size_per_head(source.draft);
}

inline int share_of(int head_dim, double fraction) {
  return static_cast<int>((Real(fraction) * head_dim).value);
}

inline int read_rotary_dim(const SpecSource& source, int head_dim) {
  const Rope& rope = source.rope();
  if (rope.extent == RotatedPart::latent) return read_latent_dims(source, rope.width, 2);
  // The proportional scheme spans the head, and takes the fraction for itself.
  if (rope.extent == RotatedPart::whole || source.block.type().is_named("proportional"))
    return head_dim;
  Field fraction = source.block["partial_rotary_factor"];
  if (!fraction) fraction = source.field_of(rope.fraction);
  if (fraction) return share_of(head_dim, fraction.number(0, 1));
  return read_dims(source, rope.width, head_dim)
      .value_or(share_of(head_dim, rope.fraction.otherwise));
}

// Sets the rotary_dim and rotary_offset of a spec that has its head_dim.
inline void read_window(const SpecSource& source, Spec& spec) {
  const RotatedPart::Extent extent = source.rope().extent;
  spec.rotary_dim = read_rotary_dim(source, spec.head_dim);
  if (extent == RotatedPart::latent || extent == RotatedPart::back) {
    spec.rotary_offset = spec.head_dim - spec.rotary_dim;
  }
  if (spec.rotary_dim >= 2 && spec.rotary_dim % 2 == 0 && spec.rotary_dim <= spec.head_dim) return;
  source.draft.report().fail(
      ErrorCode::invalid_config,
      message("a head_dim of {}{} gives a rotary_dim of {}; it must be even, from 2 to head_dim",
              spec.head_dim,
              spec.rotary_dim == spec.head_dim ? "" : " with its partial_rotary_factor or width",
              spec.rotary_dim));
}

inline double read_theta(const SpecSource& source) {
  const Draft& d = source.draft;
  const Block& block = source.block;
  const Rope& rope = source.rope();
  const Field inner = rope.takes_flat_theta ? block["rope_theta"]
                      : block.is_per_type   ? block.base["rope_theta"]
                                            : d.config.absent();
  const Field outer = d.config.any(rope.theta.keys);
  // A null may stand for no RoPE, for another layer's theta or for the default.
  if (inner.is_null() || (outer.is_null() && !(inner && d.block()))) {
    (inner.is_null() ? inner : outer)
        .doubt(message("which has no meaning for {}", d.title()), Override::theta);
  }
  if (inner || needs_layer_entries(d)) return inner.positive();
  return source.field_of(rope.theta).positive_or(rope.theta.otherwise);
}

inline Pairing read_pairing(const SpecSource& source) {
  const Field& config = source.draft.config;
  // Only configs that were written for vLLM and SGLang have this key.
  if (const Field neox = config.any({"rope_is_neox_style", "is_neox_style"})) {
    return neox.flag() ? Pairing::half : adjacent;
  }
  const Rope& rope = source.rope();
  return config.any(rope.adjacent_flag).flag_or(rope.pairing == adjacent) ? adjacent
                                                                          : Pairing::half;
}

// Dual chunk attention keeps true distances within its first chunk_size tokens, and scales no
// score within the original length. Returns 0 for a model without it.
inline std::int64_t read_max_length(const Field& chunks) {
  chunks.mark_read();
  if (!chunks || (chunks.is_object() && chunks.size() == 0)) return 0;
  const std::int64_t size = chunks["chunk_size"].length_or(0);
  const auto overlap = chunks["local_size"].integer_or<std::int64_t>(0, 0, size - 1);
  const auto original = chunks["original_max_position_embeddings"].integer_or<std::int64_t>(
      0, 0, max_sequence_length);
  return min(min(size, 2 * (size - overlap)), original > 0 ? original : size);
}

// mrope_section, or the family's default.
struct Sections {
  explicit Sections(const SpecSource& source)
      : field(source.draft.sections | source.block["mrope_section"]) {
    for (std::size_t i = 0; i < 3; ++i) {
      const bool is_given = field && field.list_size(3, 3) == 3;
      pairs[i] = is_given ? field.at(i).integer(0, max_pairs) : source.draft.axes.sections[i];
    }
  }

  // A layout may have a condition of its own, which `is_met` or else is named by `condition`.
  void check_sum(const Spec& spec, bool is_met = true, const char* condition = "") const {
    if (is_met && pairs[0] + pairs[1] + pairs[2] == spec.rotary_dim / 2) return;
    field.report().fail(
        ErrorCode::invalid_config,
        message("{} is [{}, {}, {}]{}; it must add up to the {} pairs{}",
                field ? field.path() : "mrope_section", pairs[0], pairs[1], pairs[2],
                field ? "" : " by default", spec.rotary_dim / 2, is_met ? "" : condition));
  }

  Field field;
  std::array<int, 3> pairs{};
};

// `spec` has its rotary_dim.
inline AxisLayout read_axes(const SpecSource& source, const Spec& spec) {
  const Axes& axes = source.draft.axes;
  const auto [a, b, c, d] = axes.sections;
  if (axes.layout == Axes::blocks) return AxisBlocks{{a, b, c, d}};
  if (axes.layout == Axes::patches) return Axial{};
  if (axes.layout == Axes::text || axes.layout == Axes::own) return OneAxis{};
  if (axes.is_optional && !source.block["mrope_section"]) return OneAxis{};

  const bool is_interleaved =
      axes.layout == Axes::interleaved ||
      (axes.is_optional && source.block["mrope_interleaved"].flag_or(false));
  const Sections sections(source);
  const auto [time, height, width] = sections.pairs;
  if (is_interleaved) return Interleaved{time, height, width};
  sections.check_sum(spec);
  return Sectioned{time, height, width};
}

// Blames `field` if the spec makes no plan.
inline void check_spec(const Spec& spec, const Field& field) {
  if (const Result<Plan> plan = make_plan(spec); !plan) {
    field.report().fail(ErrorCode::invalid_config,
                        message("{}: {}", field.path(), plan.error().message));
  }
}

inline void check_scaling(const SpecSource& source, const Spec& spec) {
  const std::string name = scheme_name(spec.scaling);
  if (name == "default" || !source.draft.report().status()) return;
  const Field fraction =
      source.block["partial_rotary_factor"] | source.draft["partial_rotary_factor"];
  if (source.rope().extent == RotatedPart::whole && name != "proportional" && fraction &&
      fraction.number(0, 1) < 1) {
    fraction.refuse(
        message("1 with {} scaling, since {} rotates the whole head", name, source.draft.title()),
        ErrorCode::unsupported);
  }
  check_spec(spec, source.block.whole());
}

// Keys that are set aside on purpose count as read, or each would be reported as well.
inline void set_aside_scaling(const Block& block) {
  for (const Field& object : {block.overlay, block.base}) {
    if (!object.is_object()) continue;
    for (const auto& member : object.json().items()) {
      if (!member.key().starts_with("mrope_")) object[member.key()].mark_read();
    }
  }
}

inline void fall_back_to_unscaled(const Block& block, Spec& spec) {
  Report& report = block.base.report();
  const Status fault = report.take_status();
  report.doubt(message("using unscaled RoPE, because {}", fault.error().message), {},
               "scheme " + lower_case(block.type().shown()));
  spec.scaling = Unscaled{};
  spec.divisors.size = 0;
  set_aside_scaling(block);
}

inline void override_scaling(const SpecSource& source, const Scaling& scaling, Spec& spec) {
  Report& report = source.draft.report();
  if (source.draft.scale != nullptr) {
    // The family's own scaling keys are read, and what is wrong with them is forgotten.
    Report before = report;
    source.draft.scale(source, spec);
    report = std::move(before);
    spec.divisors.size = 0;
  }
  if (source.block.type().is_named("proportional") && scheme_name(scaling) != "proportional") {
    report.fail(ErrorCode::invalid_argument,
                message("{} is proportional, which stops some pairs; a {} override would rotate "
                        "them",
                        source.block.type().path(), scheme_name(scaling)));
  }
  spec.scaling = scaling;
  set_aside_scaling(source.block);
}

// Latent attention multiplies its softmax scale by the square of YaRN's g(mscale_all_dim).
inline double read_softmax_multiplier(const Block& block, const Scaling& scaling,
                                      bool is_overridden) {
  double mscale = scheme_value(scaling, "mscale_all_dim");
  const Field given = block["mscale_all_dim"];
  if (!is_overridden && given && scheme_name(scaling) != "default") mscale = given.number(0, 1e18);
  const Real gain = Scheme<Yarn>::magnitude(scheme_value(scaling, "factor"), mscale);
  return (gain * gain).value;
}

// Fills a default Spec.
inline void read_spec(const SpecSource& source, int head_dim, const LoadOptions& options,
                      bool takes_overrides, Spec& spec) {
  const Draft& d = source.draft;
  spec.head_dim = head_dim;
  spec.theta = read_theta(source);
  spec.pairing = read_pairing(source);
  spec.numerics = options.numerics;
  spec.max_length = read_max_length(d["dual_chunk_attention_config"]);
  read_window(source, spec);
  if (!d.report().status()) return;

  const bool is_overridden = options.scaling && takes_overrides;
  if (is_overridden) {
    override_scaling(source, *options.scaling, spec);
  } else if (!source.block.is_scaled) {
    set_aside_scaling(source.block);
  } else {
    read_scaling(source, spec);
    check_scaling(source, spec);
    if (!d.report().status() && options.policy == Policy::lenient) {
      fall_back_to_unscaled(source.block, spec);
    }
  }
  spec.axes = read_axes(source, spec);
  if (source.rope().extent == RotatedPart::latent) {
    spec.softmax_multiplier = read_softmax_multiplier(source.block, spec.scaling, is_overridden);
  }
  if (d.finish != nullptr && d.report().status()) d.finish(source, spec);
}

// Many configs also say what a spec does in the words of other programs. Such a key counts as read
// if it agrees. `kind` is that of the spec's layers, if the model has both kinds.
inline void accept_restatements(Draft& d, const Spec& spec, std::optional<Layer> kind = {}) {
  const bool is_latent = d.extent == RotatedPart::latent;
  const double own_fraction = scheme_value(spec.scaling, "partial_rotary_factor");
  d.accept({"partial_rotary_factor", "rotary_pct", "rope_pct"},
           [=, head_dim = spec.head_dim, rotary_dim = spec.rotary_dim](const Json& value) {
             const double fraction = number_in(value).value_or(-1);
             return is_within(fraction, 0, 1) &&
                    (share_of(head_dim, fraction) == rotary_dim || (is_latent && fraction == 1) ||
                     (fraction > 0 && fraction == own_fraction));
           });
  d.accept_number(
      {"rope_dim", "rotary_dim", "rotary_emb_dim", "attn_rotary_emb", "qk_rope_head_dim"},
      spec.rotary_dim);
  d.accept_number({"qk_nope_head_dim"}, spec.rotary_offset);
  d.accept_number(head_dim_keys(), spec.head_dim);
  // Latent attention's files give the width of one part of a head under these names.
  if (spec.rotary_offset > 0) d.idle(head_dim_keys());

  d.accept_number({"*theta", "rotary_emb_base", "rotary_base", "rope_local_base_freq", "freq_base"},
                  spec.theta, kind);
  d.accept_flag(adjacent_keys(), spec.pairing == adjacent);
  d.accept_flag({"*neox"}, spec.pairing == Pairing::half);
  d.accept_flag({"mrope_interleaved", "interleaved"}, spec.axes.holds<Interleaved>());
  d.accept_flag({"use_mrope", "use_dynamic_ntk", "*alibi", "*xpos"}, false);

  const std::string scheme = scheme_name(spec.scaling);
  d.accept({"rope_type"}, [scheme](const Json& value) { return value == scheme; });
  if (kind != Layer::local) {
    d.accept_number({"factor", "rope_scaling_factor", "rope_ratio"},
                    max(scheme_value(spec.scaling, "factor"), 1.0));
  }
  d.accept_number({"attn_factor", "extrapolation_factor"}, 1);
  const char* const original = "original_max_position_embeddings";
  d.accept_number({original}, scheme_value(spec.scaling, original));
  if (scheme == "default") d.idle({original});
}

}  // namespace ropekit::detail::config
