// Puts a Theory, or a dump that has no fault, into words.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "ropekit/diagnose/theories.hpp"

namespace ropekit::detail::diagnosis {

// The plan `right` must rotate.
inline std::vector<Difference> differences_of(const Guess& guess, const Plan& right) {
  Plan measured = right;
  measured.rotary_offset = guess.geometry.offset;
  measured.rotary_dim = guess.geometry.width;
  measured.pairing = guess.geometry.pairing;
  measured.gain = guess.gain;
  std::copy(guess.inv_freq.begin(), guess.inv_freq.end(), measured.inv_freq);
  std::copy(guess.axis.begin(), guess.axis.end(), measured.axis);
  return compare_plans(measured, right);
}

inline Fault unrotated_fault(const Dump& dump, const Plan& right, const FloatFormat& format) {
  // At position 0, only the gain is left of a rotation.
  if (dump.tokens == dump.sequences && format.is_unchanged(1, right.gain)) {
    return {Fault::Kind::unrotated,
            "it was not rotated, or the cache's offset was dropped, so that it took position 0",
            "pass the cache's offset to RoPE; two tokens of one sequence tell the causes apart"};
  }
  return {Fault::Kind::unrotated, "it was not rotated",
          "RoPE is skipped here, or both tensors were dumped on one side of it: copy the first "
          "before a rotation in place"};
}

inline std::string offset_text(double offset) {
  return message("{} too {}", abs(offset), offset > 0 ? "high" : "low");
}

inline Fault offset_fault(double offset, const Dump& dump) {
  const std::string text = "every position is " + offset_text(offset);
  if (dump.positions[0] + offset == 0 && offset < 0) {
    return {Fault::Kind::position_offset,
            text + ": the tokens count from 0, as if the cache's offset were dropped",
            "pass the cache's offset to RoPE; or the dump's positions are wrong"};
  }
  return {Fault::Kind::position_offset, text,
          "count from 0, after padding and the cached tokens; or the dump's positions are wrong"};
}

inline Fault fault_of(const KernelMistake& mistake, const Theory& theory, const Dump& dump) {
  if (mistake.kind == Fault::Kind::twice) {
    const std::string cure =
        "the input may be rotated already: look for a fused kernel or a cache that also does it";
    // Only a second rotation applies the gain again.
    const Gain& gain = theory.measured->gain;
    if (gain.allows(theory.guess.gain) && !gain.allows(std::sqrt(theory.guess.gain))) {
      return {mistake.kind, "it was rotated twice", cure};
    }
    return {mistake.kind, "it was rotated twice, or its positions were doubled",
            cure + "; or look for a scale of the positions"};
  }
  if (mistake.kind == Fault::Kind::scaling) {
    return {mistake.kind,
            mistake.scale == 2 ? "its positions were doubled"
                               : message("its positions were {} by {}",
                                         mistake.scale > 1 ? "multiplied" : "divided",
                                         significant(max(mistake.scale, 1 / mistake.scale), 6)),
            "only linear scaling scales the positions; give the kernel a scale of 1"};
  }
  if (mistake.kind == Fault::Kind::direction) {
    return {mistake.kind, "it turned backwards",
            "a pair (a, b) must become (a cos - b sin, a sin + b cos)"};
  }
  const auto [format, positions, frequencies, angles] = mistake.rounding;
  std::string what = positions ? "positions" : "";
  if (frequencies) what += positions ? " and frequencies" : "frequencies";
  if (angles) what += what.empty() ? "angles" : " and angles";
  double first = max_position;
  for (const double at : dump.positions) {
    if (format->round(at) != at) first = min(first, at);
  }
  std::string text = message("{} were rounded to {}", what, format->name);
  if (theory.unknown == Unknown::coarse_frequencies) {
    text = message("frequencies were computed in {}", format->name) +
           (what.empty() ? "" : ", and " + text);
  } else if (what == "positions") {
    text += message(", from position {}", first);
    if (dump.tokens == dump.sequences) text += "; or the cache's offset is off by as much";
  }
  return {mistake.kind, text,
          "keep positions, frequencies and angles in float32 or better, and round only cos and "
          "sin; casting a whole model to 16 bits casts its inv_freq too"};
}

// Returns " in pairs 29 to 63" if only the theory's scheme makes its frequencies wrong, or else "".
inline std::string scaled_pairs(const Theory& theory, const Plan& right) {
  if (!theory.mistakes.empty() || theory.unknown == Unknown::theta) return "";
  for (const Difference& difference : differences_of(theory.guess, right)) {
    if (difference.kind != Difference::Kind::frequencies) continue;
    return " in " + numbered("pair", difference.pairs);
  }
  return "";
}

inline Fault axes_fault(const Guess& guess, const Plan& right) {
  std::string used;
  std::string wanted;
  for (std::size_t pair = 0; pair < min<std::size_t>(guess.axis.size(), 64); ++pair) {
    const char* const letters = right.axis_count == 3 ? "thw3c" : "0123c";
    used += letters[guess.axis[pair]];
    wanted += letters[right.axis[pair]];
  }
  return {Fault::Kind::axes,
          message("the pairs follow the axes {}{}; the model says {}", used,
                  used.find('c') != std::string::npos ? ", where c only counts the tokens" : "",
                  wanted),
          "check mrope_section, whether it is interleaved, and the order of the rows of positions"};
}

// Theta grows with factor x (length - trained length), so a dump shows only that product.
inline Fault dynamic_ntk_fault(const Theory& theory, const Plan& right) {
  const Scaling& scaling = theory.suspect->spec.scaling;
  const double factor = scheme_value(scaling, "factor");
  const double trained = scheme_value(scaling, "max_position_embeddings");
  const double excess = static_cast<double>(right.max_length) - trained;
  const bool is_factor = theory.unknown == Unknown::factor;
  const double product = is_factor ? theory.value * excess : factor * (theory.value - trained);
  std::string text = message("a length of {} rather than {}",
                             std::nearbyint(trained + product / factor), theory.suspect->length);
  if (excess > 0) {
    const std::string other =
        message("a factor of {} rather than {}", significant(product / excess, 4), factor);
    text = is_factor ? other + ", or " + text : text + ", or " + other;
  }
  return {Fault::Kind::scaling, "dynamic NTK took " + text,
          "take the factor and max_position_embeddings from the file; the length is the largest "
          "position plus one, with the cached tokens"};
}

inline void add_fitted_faults(const Theory& theory, const Dump& dump, const Plan& right,
                              std::vector<Fault>& faults) {
  const Spec& spec = theory.suspect->spec;
  if (theory.unknown == Unknown::theta || theory.unknown == Unknown::theta_and_offset) {
    faults.push_back({Fault::Kind::theta,
                      message("theta is {}; the model says {}", theory.value, spec.theta),
                      "read rope_theta, which newer configs keep inside rope_parameters"});
  }
  if (const double offset = theory.guess.position_offset; offset != 0) {
    faults.push_back(offset_fault(offset, dump));
  }
  if (theory.unknown == Unknown::length ||
      (theory.unknown == Unknown::factor && spec.scaling.holds<DynamicNtk>())) {
    faults.push_back(dynamic_ntk_fault(theory, right));
  } else if (theory.unknown == Unknown::factor) {
    const double factor = scheme_value(spec.scaling, "factor");
    faults.push_back(
        {Fault::Kind::scaling,
         factor > 0
             ? message("the {} factor is {}; the model says {}", scaling_title(spec), theory.value,
                       factor)
             : message("linear scaling by {} was applied, which the model lacks", theory.value),
         "take the factor from the file, once, and only in the layers that it is for"});
  }
  if (theory.unknown == Unknown::frequencies) {
    faults.push_back(
        {Fault::Kind::scaling,
         "the frequencies are off" + scaled_pairs(theory, right) + ", by no scheme that is known",
         "compare the engine's frequencies with those of `ropekit plan --json`"});
  }
  if (theory.unknown == Unknown::axes) faults.push_back(axes_fault(theory.guess, right));
}

inline std::vector<Fault> faults_of(const Theory& theory, const Dump& dump, const Plan& right) {
  const Spec& spec = theory.suspect->spec;
  const Geometry& geometry = theory.measured->geometry;
  std::vector<Fault> faults;
  if (has_other_pairing(theory)) {
    faults.push_back({Fault::Kind::pairing,
                      message("the pairing is {}; the model says {}", name_of(geometry.pairing),
                              name_of(spec.pairing)),
                      "GGUF-ordered weights would explain that: the converter reorders Q and K "
                      "from half to adjacent. If the engine's weights are in the order that its "
                      "pairing needs, it is right; else change the pairing"});
  }
  if (has_other_window(theory)) {
    faults.push_back({Fault::Kind::window,
                      message("dims {} to {} turned; the model says {} to {}", geometry.offset,
                              geometry.offset + geometry.width - 1, spec.rotary_offset,
                              spec.rotary_offset + spec.rotary_dim - 1),
                      "check partial_rotary_factor or qk_rope_head_dim, and which end turns"});
  }
  if (const std::optional<Fault>& fault = theory.suspect->fault) {
    faults.push_back(*fault);
    if (fault->kind == Fault::Kind::scaling) faults.back().message += scaled_pairs(theory, right);
  }
  for (const KernelMistake& mistake : theory.mistakes) {
    faults.push_back(fault_of(mistake, theory, dump));
  }
  add_fitted_faults(theory, dump, right, faults);
  if (has_other_gain(theory, right.gain)) {
    const Gain& gain = theory.measured->gain;
    faults.push_back({Fault::Kind::gain,
                      message("the gain is {}; the model says {}",
                              significant(gain.value, gain.slack > 2e-3 ? 3 : 4),
                              significant(theory.guess.gain, 4)),
                      "multiply cos and sin by attention_factor, once; an engine that moves it "
                      "into its softmax scale must square it there"});
  }
  std::stable_sort(faults.begin(), faults.end(),
                   [](const Fault& a, const Fault& b) { return a.kind < b.kind; });
  return faults;
}

// Whether two axes that pairs follow have the same position in every token, as they have in text.
inline bool hides_an_axis(const Measurement& measured, const Plan& right) {
  const std::set<std::size_t> axes(right.axis, right.axis + right.rotary_dim / 2);
  for (const std::size_t a : axes) {
    for (const std::size_t b : axes) {
      const auto is_equal = [&](const Coordinates& token) { return token[a] == token[b]; };
      if (a < b && std::all_of(measured.tokens.begin(), measured.tokens.end(), is_equal)) {
        return true;
      }
    }
  }
  return false;
}

// Adds a note for each mistake that would have passed this dump too.
inline void add_blind_spots(const Measurement& measured, const Plan& right,
                            const std::vector<Suspect>& suspects, Diagnosis& found) {
  std::vector<std::string>& notes = found.notes;
  const auto add = [&](const std::string& what) {
    const std::string note = "this dump cannot show " + what;
    if (std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(note);
  };
  const Guess guess = guess_of(right);
  Guess still = guess;
  std::fill(still.inv_freq.begin(), still.inv_freq.end(), 0);
  if (fits(measured, still)) {
    found.is_conclusive = false;
    return add("any rotation: its positions are 0");
  }
  for (const Suspect& suspect : suspects) {
    const std::optional<Guess> other = guess_of(suspect, measured.geometry);
    if (!suspect.fault || suspect.fault->kind == Fault::Kind::theta || !other ||
        !fits(measured, *other)) {
      continue;
    }
    // An engine that leaves the scaling out leaves its gain out too, which shows at any position.
    const bool hides_no_scaling = suspect.fault->kind == Fault::Kind::scaling &&
                                  !is_scaled(suspect.spec) && measured.gain.allows(other->gain);
    if (hides_no_scaling && right.max_length < max_sequence_length) found.is_conclusive = false;
    for (const Difference& difference : differences_of(*other, right)) {
      if (difference.kind != Difference::Kind::frequencies) continue;
      if (hides_no_scaling) found.is_conclusive = false;
      add(message("whether {}: that needs positions of about {}", suspect.fault->message,
                  difference.from_position));
    }
  }
  if (right.max_length < max_sequence_length) {
    add(message("the plan for sequences of more than {} tokens", right.max_length));
  }
  if (hides_an_axis(measured, right)) {
    found.is_conclusive = false;
    add("which axis each pair follows: that needs an image");
  }
  for (const FloatFormat* const format : {bfloat16, float16}) {
    Guess rounded = guess;
    rounded.rounding = {format, /*positions=*/true};
    if (!fits(measured, rounded)) continue;
    add(message("positions held in {}: that needs odd ones past {}", format->name,
                1 << format->bits));
    break;
  }
}

inline std::string rounding_note(const Dump& dump, const Verdict& verdict,
                                 const FloatFormat& stored, const FloatFormat& fitting) {
  std::string cause =
      &stored == &fitting ? message("{} values", stored.name) : message("a {} table", fitting.name);
  if (verdict.worst > fitting.tolerance()) cause = "float32 angles";
  return message("rounding costs up to {} of a pair's length, at position {}, as is usual for {}",
                 significant(verdict.worst, 2), position_of(dump, verdict.worst_token), cause);
}

inline Fault non_finite_fault(const Dump& dump, const Element& element) {
  const std::string text = "the result is NaN or infinite, first at " + element_text(dump, element);
  if (abs(position_of(dump, element.token)) < 65520 || element.head != 0 || element.dim != 0) {
    return {Fault::Kind::unknown, text, "look for an overflow, or memory that was not written"};
  }
  return {Fault::Kind::precision, text + ", where a float16 position or angle overflows",
          "keep positions and angles in float32 or better"};
}

}  // namespace ropekit::detail::diagnosis
