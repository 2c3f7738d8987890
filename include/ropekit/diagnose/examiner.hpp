// Finds one explanation for all the values of a Dump.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "ropekit/diagnose/faults.hpp"

namespace ropekit::detail::diagnosis {

// What a dump is held against.
struct Expectation {
  Plan right;
  std::vector<Suspect> suspects;
  const FloatFormat* stored;
};

// The right plan is held against every value. If it fails, theories are tried on a sample, and the
// simplest that fits is held against every value in turn.
class Examiner {
 public:
  Examiner(const Dump& dump, const Expectation& expected)
      : dump_(dump),
        right_(expected.right),
        suspects_(expected.suspects),
        stored_(*expected.stored) {}

  // The result is unset if no theory fits.
  std::optional<Diagnosis> run() {
    if (is_right(stored_) || is_explained(stored_)) return found_;
    for (const FloatFormat& format : formats_from(&stored_ + 1)) {
      if (is_right(format)) return found_;
    }
    for (const FloatFormat& format : formats_from(&stored_ + 1)) {
      if (is_explained(format)) return found_;
    }
    return std::nullopt;
  }

  // What is left to say when `run` has failed.
  Diagnosis unexplained() {
    const Sample sample = take_sample(dump_, {});
    if (const auto measured = measure(sample, geometry_of(right_), *bfloat16)) {
      found_.inv_freq = refine_frequencies(*measured, guess_of(right_));
    }
    found_.faults = {{Fault::Kind::unknown,
                      "no known mistake explains it; the first bad value is at " +
                          element_text(dump_, first_bad_),
                      "check that both tensors are from one layer, in one layout, and that nothing "
                      "but RoPE lies between them: a QK-norm, a scale or a quantiser would"}};
    return found_;
  }

 private:
  bool is_right(const FloatFormat& format) {
    const Guess guess = guess_of(right_);
    const Verdict verdict = verify(dump_, guess, format);
    if (verdict.misfit) {
      first_bad_ = *verdict.misfit;
      return false;
    }
    if (right_.rotary_dim == 0) {
      const std::span<const double> positions = dump_.positions;
      found_.is_conclusive = !std::all_of(positions.begin(), positions.end(),
                                          [](double position) { return position == 0; });
      if (!found_.is_conclusive) {
        found_.notes = {"it is not rotated",
                        "this dump cannot show any rotation: its positions are 0"};
      }
      return true;
    }
    const auto measured = measure(take_sample(dump_, {}), guess.geometry, format);
    // The mean of many pairs shows a gain that each of them hides.
    if (!measured || !measured->gain.allows(right_.gain)) return false;
    found_.inv_freq = refine_frequencies(*measured, guess);
    found_.notes = {rounding_note(dump_, verdict, stored_, format)};
    add_blind_spots(*measured, right_, suspects_, found_);
    return true;
  }

  bool is_explained(const FloatFormat& format) {
    misfits_ = {first_bad_};
    for (int attempt = 0; attempt < 6; ++attempt) {
      const std::vector<Measurement> measurements =
          measure_geometries(take_sample(dump_, misfits_), geometry_of(right_), format);
      if (measurements.empty()) return false;
      if (measurements[0].geometry.width == 0) {
        found_.faults = {unrotated_fault(dump_, right_, format)};
        if (accounts_for_all(Guess{}, format)) return true;
        continue;
      }
      const std::optional<Theory> theory = simplest_theory(measurements, suspects_, right_.gain);
      if (!theory || may_mimic_a_table(*theory, format)) return false;
      found_.faults = faults_of(*theory, dump_, right_);
      if (found_.faults.empty()) return false;  // What is wrong is too small to name.
      Guess guess = theory->guess;
      if (!theory->measured->gain.allows(guess.gain)) guess.gain = theory->measured->gain.value;
      if (!accounts_for_all(guess, format)) continue;
      if (right_.rotary_dim > 0) found_.differences = differences_of(guess, right_);
      found_.inv_freq = refine_frequencies(*theory->measured, guess);
      return true;
    }
    return false;
  }

  // The lengths that a right bfloat16 table leaves can pass for float16's, and a theory with much
  // freedom can then fit the noise of its angles.
  bool may_mimic_a_table(const Theory& theory, const FloatFormat& format) const {
    const bool is_free = theory.cost > 1.3 || theory.unknown == Unknown::offset;
    const bool is_well_tested = theory.unknown == Unknown::coarse_frequencies &&
                                theory.guess.rounding.format == float16 &&
                                count_positions(*theory.measured) >= 16 && theory.cost < 2;
    return &format == float16 && is_free && !is_well_tested &&
           !verify(dump_, guess_of(right_), *bfloat16).misfit;
  }

  bool accounts_for_all(const Guess& guess, FloatFormat format) {
    --format.bits;  // A fitted number brings an error of its own.
    const std::optional<Element> misfit = verify(dump_, guess, format).misfit;
    if (!misfit) return true;
    misfits_.push_back(*misfit);
    found_.faults.clear();
    return false;
  }

  const Dump& dump_;
  const Plan& right_;
  const std::vector<Suspect>& suspects_;
  const FloatFormat& stored_;
  Element first_bad_{};
  std::vector<Element> misfits_;
  Diagnosis found_;
};

}  // namespace ropekit::detail::diagnosis
