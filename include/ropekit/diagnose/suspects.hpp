// The known mistakes: specs that an engine may have taken for the right one, and slips in applying
// any spec.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ropekit/diagnose/dump.hpp"
#include "ropekit/diagnose/guess.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::detail::diagnosis {

struct Suspect {
  Spec spec;
  std::int64_t length;
  std::optional<Fault> fault{};    // unset for the right spec
  bool keeps_frequencies = false;  // in a narrower window, the first of the right one's
};

// The guess that a suspect makes for the dims that really turned.
inline std::optional<Guess> guess_of(const Suspect& suspect, const Geometry& geometry) {
  const auto spec = std::make_unique<Spec>(suspect.spec);
  const auto plan = std::make_unique<Plan>();
  if (!suspect.keeps_frequencies) {
    spec->rotary_offset = geometry.offset;
    spec->rotary_dim = geometry.width;
  }
  if (!fill_plan(*spec, suspect.length, *plan)) {
    if (geometry.width == suspect.spec.rotary_dim) return std::nullopt;
    // Its lists and sections are for another width.
    *spec = {spec->head_dim, spec->theta, spec->pairing, {}, {}, geometry.width, geometry.offset};
    if (!fill_plan(*spec, suspect.length, *plan)) return std::nullopt;
  }
  if (plan->rotary_dim < geometry.width) return std::nullopt;
  plan->rotary_dim = geometry.width;
  Guess guess = guess_of(*plan);
  guess.geometry = geometry;
  return guess;
}

inline std::string scaling_title(const Spec& spec) {
  if (spec.scaling.holds<Unscaled>()) return "rope_freqs";
  if (spec.scaling.holds<Llama3>()) return "Llama 3";
  if (spec.scaling.holds<Yarn>()) return "YaRN";
  if (spec.scaling.holds<LongRope>()) return "LongRoPE";
  return scheme_name(spec.scaling);
}

inline bool is_scaled(const Spec& spec) {
  return !spec.scaling.holds<Unscaled>() || spec.divisors.size != 0;
}

// The same scheme with one member changed. A scheme without a factor becomes Linear.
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

// A spec as it bears on heads of this width: whole, or their rotary part alone.
inline std::optional<Spec> spec_for_width(Spec spec, const Plan& plan, int head_dim) {
  if (head_dim != plan.head_dim && head_dim != plan.rotary_dim) return std::nullopt;
  spec.rotary_dim = plan.rotary_dim;
  spec.rotary_offset = head_dim == plan.head_dim ? plan.rotary_offset : 0;
  spec.head_dim = head_dim;
  spec.numerics = Numerics::exact;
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
  Spec& unscaled = add("is missing",
                       "apply rope_scaling or rope_parameters; in GGUF, the "
                       "rope.scaling keys and the rope_freqs tensor")
                       .spec;
  unscaled.scaling = Unscaled{};
  unscaled.divisors.size = 0;
  unscaled.gain = 1;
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
  const auto unscaled = std::make_unique<Plan>();
  if (!fill_plan(spec, 0, *unscaled)) return;
  for (int i = 0; i < right.rotary_dim / 2; ++i) {
    spec.divisors.push_back(unscaled->inv_freq[i] / right.inv_freq[i]);
  }
}

// The layer's own spec comes first, if it has one.
inline std::vector<Suspect> list_suspects(const Model& model, int layer, int head_dim,
                                          std::int64_t length) {
  const std::vector<int>& layers = model.layers();
  const int own = layers[static_cast<std::size_t>(layer)];
  const auto spec_at = [&](int index) {
    const auto i = static_cast<std::size_t>(index);
    return spec_for_width(model.specs()[i], model.plans()[i], head_dim);
  };
  std::vector<Suspect> suspects;
  if (own != Model::no_plan) suspects.push_back({*spec_at(own), length});
  for (int index = 0; index < min(static_cast<int>(model.specs().size()), 16); ++index) {
    if (index == own || !spec_at(index)) continue;
    const auto user = std::find(layers.begin(), layers.end(), index) - layers.begin();
    suspects.push_back(
        {*spec_at(index), length,
         Fault{Fault::Kind::layer,
               message("layer {} took the rotation of layer {} (theta {}, {} scaling)", layer, user,
                       spec_at(index)->theta, scheme_name(spec_at(index)->scaling)),
               "this model's layers differ, so pick each layer's own plan; or the dump is from "
               "another layer"}});
  }
  if (own == Model::no_plan) return suspects;
  const auto shortest = std::make_unique<Plan>();
  if (fill_plan(suspects[0].spec, 0, *shortest)) {
    add_scaling_suspects(shortest->max_length, suspects);
    add_stored_divisors(*shortest, suspects);
  }
  suspects.emplace_back(suspects[0]).keeps_frequencies = true;
  return suspects;
}

struct Slip {
  Fault::Kind kind;  // twice, direction or precision
  Rounding rounding{};

  void apply(Guess& guess) const {
    if (kind == Fault::Kind::precision) {
      guess.rounding = rounding;
      return;
    }
    for (double& frequency : guess.inv_freq) frequency *= kind == Fault::Kind::twice ? 2 : -1;
    if (kind == Fault::Kind::twice) guess.gain *= guess.gain;
  }
};

inline std::vector<Slip> list_slips() {
  std::vector<Slip> slips{{Fault::Kind::twice}, {Fault::Kind::direction}};
  for (const int held : {1, 2, 4, 3, 5, 6, 7}) {  // a bit for each thing, and the fewest first
    for (const Format* const format : {bfloat16, float16}) {
      slips.push_back(
          {Fault::Kind::precision, {format, (held & 1) != 0, (held & 2) != 0, (held & 4) != 0}});
    }
  }
  return slips;
}

}  // namespace ropekit::detail::diagnosis
