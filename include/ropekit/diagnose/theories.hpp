// The known mistakes, and the search for the simplest combination of them that fits a Measurement.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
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
  const Result<Plan> unscaled = make_plan(spec);
  if (!unscaled) return;
  for (int i = 0; i < right.rotary_dim / 2; ++i) {
    spec.divisors.push_back(unscaled->inv_freq[i] / right.inv_freq[i]);
  }
}

// The layer's own spec comes first, if it has one.
inline std::vector<Suspect> list_suspects(const Model& model, int layer, int head_dim,
                                          std::int64_t length) {
  const std::vector<int>& layers = model.layers();
  const Spec* const own = model.spec(layer);
  const Plan& own_plan = *model.layer(layer);
  std::vector<Suspect> suspects;
  if (own != nullptr) suspects.push_back({*spec_for_width(*own, own_plan, head_dim), length});
  for (std::size_t i = 0; i < min<std::size_t>(model.specs().size(), 16); ++i) {
    const std::optional<Spec> spec = spec_for_width(model.specs()[i], model.plans()[i], head_dim);
    const bool is_own = layer >= 0 ? &model.specs()[i] == own
                                   : fingerprint(model.plans()[i]) == fingerprint(own_plan);
    if (is_own || !spec) continue;
    const auto user = std::find(layers.begin(), layers.end(), static_cast<int>(i)) - layers.begin();
    suspects.push_back(
        {*spec, length,
         Fault{Fault::Kind::layer,
               message("{} took the rotation of layer {} (theta {}, {} scaling)",
                       layer_title(layer), user, spec->theta, scheme_name(spec->scaling)),
               "this model's layers differ, so pick each layer's own plan; or the dump is from "
               "another layer"}});
  }
  if (own == nullptr) return suspects;
  if (const Result<Plan> shortest = make_plan(suspects[0].spec)) {
    add_scaling_suspects(shortest->max_length, suspects);
    add_stored_divisors(*shortest, suspects);
  }
  suspects.emplace_back(suspects[0]).keeps_frequencies = true;
  return suspects;
}

// A mistake in applying any spec.
struct KernelMistake {
  Fault::Kind kind;  // It is twice, direction or precision.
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

inline std::vector<KernelMistake> list_kernel_mistakes() {
  std::vector<KernelMistake> mistakes{{Fault::Kind::twice}, {Fault::Kind::direction}};
  // Each bit stands for a flag of Rounding, and those with the fewest bits go first.
  for (const int held : {1, 2, 4, 3, 5, 6, 7}) {
    for (const FloatFormat* const format : {bfloat16, float16}) {
      mistakes.push_back(
          {Fault::Kind::precision, {format, (held & 1) != 0, (held & 2) != 0, (held & 4) != 0}});
    }
  }
  return mistakes;
}

// What a theory leaves to be fitted to the measurement.
enum class Unknown { nothing, theta, factor, offset, theta_and_offset, axes, frequencies };

// One explanation of a measurement: a suspect, some kernel mistakes, and at most one Unknown.
struct Theory {
  const Measurement* measured;
  const Suspect* suspect;
  std::vector<KernelMistake> mistakes{};
  Unknown unknown = Unknown::nothing;
  // The number of mistakes. A fitted number counts for a little more, and free frequencies, which
  // can mimic much, for more than two named mistakes.
  double cost = 0;
  Guess guess{};
  double value = 0;  // The theta or factor that was fitted.
};

inline bool has_other_window(const Theory& theory) {
  const Geometry& geometry = theory.measured->geometry;
  return geometry.offset != theory.suspect->spec.rotary_offset ||
         geometry.width != theory.suspect->spec.rotary_dim;
}

inline bool has_other_pairing(const Theory& theory) {
  return theory.measured->geometry.pairing != theory.suspect->spec.pairing;
}

// A wrong scheme brings its own gain, or leaves the right one.
inline bool has_other_gain(const Theory& theory, double right_gain) {
  const std::optional<Fault>& fault = theory.suspect->fault;
  const bool is_other_scheme =
      theory.unknown == Unknown::factor || (fault && fault->kind == Fault::Kind::scaling);
  return !theory.measured->gain.allows(theory.guess.gain) &&
         !(is_other_scheme && theory.measured->gain.allows(right_gain));
}

inline bool fit_theta_or_factor(const Measurement& measured, Theory& theory) {
  Suspect changed = *theory.suspect;
  const Spec& spec = theory.suspect->spec;
  const bool is_factor = theory.unknown == Unknown::factor;
  const Guesses guess_at = [&](double value) {
    if (is_factor) {
      changed.spec.scaling = with_value(spec.scaling, "factor", value);
    } else {
      changed.spec.theta = value;
    }
    std::optional<Guess> guess = guess_of(changed, measured.geometry);
    for (const KernelMistake& mistake : theory.mistakes) {
      if (guess) mistake.apply(*guess);
    }
    return guess;
  };
  // Below these, the two schemes stop being monotonic.
  const double least_factor = spec.scaling.holds<DynamicNtk>() ? 1 : 0.01;
  const double least_theta = spec.scaling.holds<Yarn>() ? 100 : 2;
  const std::optional<double> value =
      is_factor ? fit_positive(measured, guess_at, {least_factor, 1e4}, 1)
                : fit_positive(measured, guess_at, {least_theta, 1e12}, spec.theta);
  if (!value) return false;
  theory.value = *value;
  theory.guess = *guess_at(*value);
  return true;
}

inline bool fit_frequencies(const Measurement& measured, Guess& guess) {
  std::set<double> positions;
  for (const Coordinates& token : measured.tokens) positions.insert(token[0]);
  if (positions.size() < 4) return false;  // Some frequency fits any few angles.
  for (std::size_t pair = 0; pair < guess.inv_freq.size(); ++pair) {
    if (!fit_frequency(measured, pair, guess)) return false;
  }
  return true;
}

// Fits the theory's Unknown, and returns whether the theory then agrees with its measurement.
inline bool fit_theory(Theory& theory) {
  const Measurement& measured = *theory.measured;
  switch (theory.unknown) {
    case Unknown::nothing: return fits(measured, theory.guess);
    case Unknown::theta:
    case Unknown::factor: return fit_theta_or_factor(measured, theory);
    case Unknown::offset: return fit_offset(measured, theory.guess);
    case Unknown::theta_and_offset:
      return fit_theta_or_factor(relative_to_first(measured, theory.guess), theory) &&
             fit_offset(measured, theory.guess);
    case Unknown::axes: return fit_axes(measured, theory.guess);
    case Unknown::frequencies: return fit_frequencies(measured, theory.guess);
  }
  return false;
}

// Adds up to two mistakes in the angles to `base`, counting its suspect's. The geometry and the
// gain were measured directly, and come on top.
inline void add_theories(const Theory& base, double right_gain, std::vector<Theory>& theories) {
  const auto add = [&](const std::vector<KernelMistake>& mistakes, Unknown unknown, double cost) {
    Theory& theory = theories.emplace_back(base);
    theory.mistakes = mistakes;
    theory.unknown = unknown;
    for (const KernelMistake& mistake : mistakes) mistake.apply(theory.guess);
    const bool gain_counts = unknown != Unknown::factor && has_other_gain(theory, right_gain);
    theory.cost += static_cast<double>(mistakes.size()) + cost + (gain_counts ? 1 : 0);
  };
  const auto add_unknowns = [&](const std::vector<KernelMistake>& mistakes) {
    add(mistakes, Unknown::theta, 1.2);
    add(mistakes, Unknown::offset, 1.2);
    if (!base.suspect->fault) add(mistakes, Unknown::factor, 1.2);
    if (!base.suspect->spec.axes.holds<OneAxis>()) add(mistakes, Unknown::axes, 1.3);
  };
  const std::vector<KernelMistake> mistakes = list_kernel_mistakes();
  add({}, Unknown::nothing, 0);
  for (const KernelMistake& mistake : mistakes) add({mistake}, Unknown::nothing, 0);
  add_unknowns({});
  if (base.suspect->fault) return;
  for (std::size_t i = 0; i < mistakes.size(); ++i) {
    add_unknowns({mistakes[i]});
    for (std::size_t j = i + 1; mistakes[i].kind != Fault::Kind::precision && j < mistakes.size();
         ++j) {
      add({mistakes[i], mistakes[j]}, Unknown::nothing, 0);
    }
  }
  add({}, Unknown::theta_and_offset, 2.4);
  add({}, Unknown::frequencies, 2.6);
}

inline std::optional<Theory> simplest_theory(const std::vector<Measurement>& measurements,
                                             const std::vector<Suspect>& suspects,
                                             double right_gain) {
  std::vector<Theory> theories;
  for (const Measurement& measured : measurements) {
    for (const Suspect& suspect : suspects) {
      const std::optional<Guess> guess = guess_of(suspect, measured.geometry);
      const bool is_repeat =
          suspect.keeps_frequencies && measured.geometry.width == suspect.spec.rotary_dim;
      if (!guess || is_repeat) continue;
      Theory base{.measured = &measured, .suspect = &suspect, .guess = *guess};
      base.cost = int{has_other_window(base)} + int{has_other_pairing(base)} +
                  int{suspect.fault.has_value()};
      add_theories(base, right_gain, theories);
    }
  }
  std::stable_sort(theories.begin(), theories.end(),
                   [](const Theory& a, const Theory& b) { return a.cost < b.cost; });
  for (Theory& theory : theories) {
    if (theory.cost < 4 && fit_theory(theory)) return theory;
  }
  return std::nullopt;
}

}  // namespace ropekit::detail::diagnosis
