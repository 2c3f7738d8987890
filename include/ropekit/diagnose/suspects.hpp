// The specs that an engine may have used in place of the right one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ropekit/diagnose/guess.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::detail::diagnosis {

// A spec that an engine may have used: the right one, or one that is wrong in a known way.
struct Suspect {
  Spec spec;
  std::int64_t length;
  std::optional<Fault> fault{};    // It is unset for the right spec.
  bool keeps_frequencies = false;  // A narrower window takes the first of the right frequencies.
  bool has_other_theta = false;    // Its fault names a theta, so none may be fitted.
};

// Returns the guess that a suspect makes for the dims that were really rotated.
inline std::optional<Guess> guess_of(const Suspect& suspect, const Geometry& geometry) {
  Spec spec = suspect.spec;
  if (!suspect.keeps_frequencies) {
    spec.rotary_offset = geometry.offset;
    spec.rotary_dim = geometry.width;
  }
  Plan plan{};
  if (!fill_plan(spec, suspect.length, plan)) {
    if (geometry.width == suspect.spec.rotary_dim) return std::nullopt;
    // Its lists and sections are for another width.
    spec = {spec.head_dim, spec.theta, spec.pairing, {}, {}, geometry.width, geometry.offset};
    if (!fill_plan(spec, suspect.length, plan)) return std::nullopt;
  }
  if (plan.rotary_dim < geometry.width) return std::nullopt;
  plan.rotary_dim = geometry.width;
  plan.rotary_offset = geometry.offset;
  plan.pairing = geometry.pairing;
  return guess_of(plan);
}

inline std::string scaling_title(const Spec& spec) {
  if (spec.scaling.holds<Unscaled>()) return "rope_freqs";
  if (spec.scaling.holds<Llama3>()) return "Llama 3";
  if (spec.scaling.holds<Yarn>()) return "YaRN";
  if (spec.scaling.holds<LongRope>()) return "LongRoPE";
  if (spec.scaling.holds<DynamicNtk>()) return "dynamic NTK";
  return scheme_name(spec.scaling);
}

inline bool is_scaled(const Spec& spec) {
  return !spec.scaling.holds<Unscaled>() || spec.divisors.size != 0;
}

// Returns the scheme with one member changed. A scheme without a factor becomes Linear.
inline Scaling with_value(const Scaling& scaling, std::string_view name, double value) {
  if (name == "factor" && scheme_value(scaling, name) == 0) return Linear{value};
  return scaling.visit([&]<class T>(T scheme) {
    Scheme<T>::keys(scheme, [&]<class Value>(const char* key, Value& member, Key /*need*/) {
      if constexpr (std::is_arithmetic_v<Value>) {
        if (key == name) member = static_cast<Value>(value);
      }
    });
    return Scaling(scheme);
  });
}

// Fits a spec to dumped heads of this width, which are whole or their rotary part alone.
inline std::optional<Spec> spec_for_width(Spec spec, const Plan& plan, int head_dim) {
  if (head_dim != plan.head_dim && head_dim != plan.rotary_dim) return std::nullopt;
  spec.rotary_dim = plan.rotary_dim;
  spec.rotary_offset = head_dim == plan.head_dim ? plan.rotary_offset : 0;
  spec.head_dim = head_dim;
  spec.numerics = Numerics::exact;
  return spec;
}

inline Spec with_scaling_of(Spec spec, const Spec& other) {
  spec.scaling = other.scaling;
  spec.divisors = other.divisors;
  spec.gain = other.gain;
  return spec;
}

inline void add_scaling_suspects(std::int64_t first_limit, std::vector<Suspect>& suspects) {
  const Suspect right = suspects[0];
  if (!is_scaled(right.spec)) return;
  const std::string title = scaling_title(right.spec);
  const auto add = [&](const std::string& did, const std::string& cure) -> Suspect& {
    Suspect& suspect = suspects.emplace_back(right);
    suspect.fault = {Fault::Kind::scaling, title + " scaling " + did, cure};
    return suspect;
  };
  add("is missing",
      "apply rope_scaling or rope_parameters; in GGUF, the rope.scaling keys and the rope_freqs "
      "tensor")
      .spec = with_scaling_of(right.spec, {});
  if (first_limit < right.length) {
    add("took the plan of a short sequence",
        message("change the plan once a sequence passes {} tokens", first_limit))
        .length = 0;
  } else if (first_limit < max_sequence_length) {
    add("took the plan of a longer sequence",
        "choose the plan by the sequence's length; if the engine's largest length decides on "
        "purpose, check against that length")
        .length = first_limit + 1;
  }
  if (const double factor = scheme_value(right.spec.scaling, "factor");
      factor > 0 && !right.spec.scaling.holds<Linear>()) {
    add("was applied as linear scaling", "read rope_type, and not only factor").spec.scaling =
        Linear{factor};
  }
  if (right.spec.scaling.holds<Yarn>()) {
    const bool truncates = scheme_value(right.spec.scaling, "truncate") != 0;
    add(truncates ? "did not round the ends of its ramp" : "rounded the ends of its ramp",
        message("truncate is {} in this model", truncates ? "true" : "false"))
        .spec.scaling = with_value(right.spec.scaling, "truncate", truncates ? 0 : 1);
  }
}

// GGUF holds Llama 3's scaling as divisors, which stay as they are under a wrong theta.
inline void add_stored_divisors(const Plan& right, std::vector<Suspect>& suspects) {
  if (!suspects[0].spec.scaling.holds<Llama3>()) return;
  Spec& spec = suspects.emplace_back(suspects[0]).spec;
  spec.scaling = Unscaled{};
  spec.divisors.size = 0;
  const Result<Plan> unscaled = make_plan(spec);
  if (!unscaled) return;
  for (int i = 0; i < right.rotary_dim / 2; ++i) {
    spec.divisors.push_back(unscaled->inv_freq[i] / right.inv_freq[i]);
  }
}

// Adds the spec of layer `user`, and then the own spec with only its theta or only its scaling.
inline void add_layer_suspects(const Spec& other, std::int64_t user, const Spec* own,
                               std::int64_t length, std::vector<Suspect>& suspects) {
  const auto add = [&](const Spec& spec, Fault::Kind kind, const std::string& did) {
    suspects.push_back({spec, length,
                        Fault{kind, did,
                              "this model's layers differ, so pick each layer's own plan; or the "
                              "dump is from another layer"}});
    suspects.back().has_other_theta = own != nullptr && spec.theta != own->theta;
  };
  add(other, Fault::Kind::layer,
      message("it {}took the rotation of layer {} (theta {}, {} scaling)",
              own == nullptr ? "must not rotate, but " : "", user, other.theta,
              scheme_name(other.scaling)));
  if (own == nullptr) return;
  if (is_scaled(other)) {
    add(with_scaling_of(*own, other), Fault::Kind::scaling,
        message("it took the {} scaling of layer {}", scaling_title(other), user));
  }
  if (other.theta == own->theta) return;
  Spec mixed = *own;
  mixed.theta = other.theta;
  add(mixed, Fault::Kind::theta,
      message("theta is {}, as in layer {}; the model says {}", other.theta, user, own->theta));
}

// The layer's own spec comes first, if it has one.
inline std::vector<Suspect> list_suspects(const Model& model, int layer, int head_dim,
                                          std::int64_t length) {
  const std::vector<int>& layers = model.layers();
  const Plan& own_plan = *model.layer(layer);
  const std::optional<Spec> own = model.spec(layer) != nullptr
                                      ? spec_for_width(*model.spec(layer), own_plan, head_dim)
                                      : std::nullopt;
  std::vector<Suspect> suspects;
  if (own) suspects.push_back({*own, length});
  for (std::size_t i = 0; i < min<std::size_t>(model.specs().size(), 16); ++i) {
    const std::optional<Spec> spec = spec_for_width(model.specs()[i], model.plans()[i], head_dim);
    const bool is_own = layer >= 0 ? &model.specs()[i] == model.spec(layer)
                                   : fingerprint(model.plans()[i]) == fingerprint(own_plan);
    if (is_own || !spec) continue;
    const auto user = std::find(layers.begin(), layers.end(), static_cast<int>(i)) - layers.begin();
    add_layer_suspects(*spec, user, own ? &*own : nullptr, length, suspects);
  }
  if (!own) return suspects;
  if (const Result<Plan> shortest = make_plan(suspects[0].spec)) {
    add_scaling_suspects(shortest->max_length, suspects);
    add_stored_divisors(*shortest, suspects);
  }
  suspects.emplace_back(suspects[0]).keeps_frequencies = true;
  return suspects;
}

}  // namespace ropekit::detail::diagnosis
