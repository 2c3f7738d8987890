// Comparing two models, and naming the mistake in an engine's rotation. It has no dependency.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <vector>

#include "ropekit/diagnose/diff.hpp"
#include "ropekit/diagnose/faults.hpp"

namespace ropekit {
namespace detail::diagnosis {

// The right plan is held against every value. If it fails, theories are tried on a sample, and the
// simplest that fits is held against every value in turn.
class Examiner {
 public:
  Examiner(const Dump& dump, const Plan& right, const std::vector<Suspect>& suspects,
           const FloatFormat& stored)
      : dump_(dump), right_(right), suspects_(suspects), stored_(stored) {}

  Diagnosis run() {
    if (is_right(stored_) || is_explained(stored_)) return found_;
    // An engine's table may be coarser than its tensors.
    const std::span<const FloatFormat> coarser(&stored_ + 1, std::end(formats));
    for (const FloatFormat& format : coarser) {
      if (is_right(format)) return found_;
    }
    for (const FloatFormat& format : coarser) {
      if (is_explained(format)) return found_;
    }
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
    for (int attempt = 0; attempt < 3; ++attempt) {
      const std::vector<Measurement> measurements =
          measure_geometries(take_sample(dump_, misfits_), geometry_of(right_), format);
      if (measurements.empty()) return false;
      if (measurements[0].geometry.width == 0) {
        found_.faults = {{Fault::Kind::unrotated, "it was not rotated",
                          "RoPE is skipped here, or both tensors were dumped on one side of it: "
                          "copy the first before a rotation in place"}};
        if (accounts_for_all(Guess{}, format)) return true;
        continue;
      }
      const std::optional<Theory> theory = simplest_theory(measurements, suspects_, right_.gain);
      if (!theory) return false;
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

inline Error error_in(const Dump& dump, const Error& error) {
  return dump.name.empty() ? error : labelled(error, dump.name);
}

inline Result<Diagnosis> examine(const Model& model, int layer, const Dump& dump,
                                 std::int64_t length) {
  const Survey values = survey(dump);
  if (values.bad_input) {
    return argument_error("it has NaN or infinity before the rotation, at {}",
                          element_text(dump, *values.bad_input).c_str());
  }
  if (!values.has_input) return argument_error("it is all zero, which shows no rotation");
  if (values.bad_result) return Diagnosis{{non_finite_fault(dump, *values.bad_result)}};

  const std::vector<Suspect> suspects = list_suspects(model, layer, dump.head_dim, length);
  const Result<Plan> right = model.layer(layer)->rotary_dim > 0
                                 ? make_plan(suspects[0].spec, suspects[0].length)
                                 : no_rope;
  ROPEKIT_TRY(right);
  return Examiner(dump, *right, suspects, *values.format).run();
}

}  // namespace detail::diagnosis

/// Measures the rotation that an engine applied in each of `dumps`, which meet in one attention as
/// Q and K do, and names its mistakes against that layer of the model. `length` picks the plan of
/// LongRoPE and dynamic NTK; 0 means the largest position of all plus one. Errors: a layer outside
/// the model; a dump that is empty or all zero, has NaN or infinity before the rotation, or whose
/// heads or positions do not suit the plan.
inline Result<std::vector<Diagnosis>> diagnose(const Model& model, int layer,
                                               std::span<const Dump> dumps,
                                               std::int64_t length = 0) {
  using namespace detail::diagnosis;
  const Result<const Plan&> planned = model.layer(layer);
  ROPEKIT_TRY(planned);
  std::int64_t longest = 0;
  for (const Dump& dump : dumps) {
    const Result<std::int64_t> reached = check_dump(dump, *planned);
    if (!reached) return error_in(dump, reached.error());
    longest = std::max(longest, *reached);
  }
  std::vector<Diagnosis> found;
  for (const Dump& dump : dumps) {
    Result<Diagnosis> own = examine(model, layer, dump, length != 0 ? length : longest);
    if (!own) return error_in(dump, own.error());
    found.push_back(*std::move(own));
  }
  return found;
}

/// The same for one tensor alone.
inline Result<Diagnosis> diagnose(const Model& model, int layer, const Dump& dump,
                                  std::int64_t length = 0) {
  const Result<std::vector<Diagnosis>> found = diagnose(model, layer, std::span(&dump, 1), length);
  ROPEKIT_TRY(found);
  return found->front();
}

}  // namespace ropekit
