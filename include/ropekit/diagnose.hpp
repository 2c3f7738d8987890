// Comparing two models, and naming the mistake in an engine's rotation. It has no dependency.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <vector>

#include "ropekit/diagnose/diff.hpp"
#include "ropekit/diagnose/parts.hpp"
#include "ropekit/diagnose/permutation.hpp"

namespace ropekit {
namespace detail::diagnosis {

inline Error error_in(const Dump& dump, const Error& error) {
  return dump.name.empty() ? error : labelled(error, dump.name);
}

struct Examined {
  Diagnosis found;
  Permutation order{};  // It is empty if it could not be measured.
};

inline Result<Examined> examine(const Model& model, int layer, const Dump& dump,
                                std::int64_t length, const Permutation& hint) {
  const Survey values = survey(dump);
  if (values.bad_input) {
    return argument_error("it has NaN or infinity before the rotation, at {}",
                          element_text(dump, *values.bad_input).c_str());
  }
  if (!values.has_input) return argument_error("it is all zero, which shows no rotation");
  if (values.bad_result) return Examined{{{non_finite_fault(dump, *values.bad_result)}}};

  Expectation expected{no_rope, list_suspects(model, layer, dump.head_dim, length), values.format};
  if (model.layer(layer)->rotary_dim > 0) {
    const Result<Plan> right = make_plan(expected.suspects[0].spec, length);
    ROPEKIT_TRY(right);
    expected.right = *right;
  }
  const Diagnosis in_place = explain(dump, expected);
  if (!is_unknown(in_place)) return Examined{in_place, unpermuted(dump.head_dim)};
  for (const Permutation& order : list_permutations(dump, guess_of(expected.right), hint)) {
    const Diagnosis restored = explain(undo(order, dump), expected);
    if (!is_unknown(restored)) return Examined{restored, order};
  }
  return Examined{in_place};
}

// Returns the order of the rotary dims among themselves.
inline Permutation order_in_window(const Permutation& order, const Plan& plan) {
  const auto first =
      order.begin() + (std::ssize(order) == plan.rotary_dim ? 0 : plan.rotary_offset);
  Permutation part(first, first + plan.rotary_dim);
  const std::size_t lowest = part.empty() ? 0 : *std::min_element(part.begin(), part.end());
  for (std::size_t& dim : part) dim -= lowest;
  return part;
}

// Says whether the permutation of `own`, if it has one, is that of the other tensors.
inline void judge_order(Examined& own, const std::vector<Examined>& all, const Plan& plan) {
  const auto moved = std::mismatch(own.order.begin(), own.order.end(),
                                   unpermuted(static_cast<int>(own.order.size())).begin())
                         .first;
  if (moved == own.order.end()) return;
  bool is_shared = false;
  bool differs = false;
  for (const Examined& other : all) {
    if (&other == &own || other.order.empty()) continue;
    if (other.order.size() == own.order.size()) {
      (other.order == own.order ? is_shared : differs) = true;
      continue;
    }
    // One of them is the rotary part alone, which cannot show where the other dims went.
    Permutation whole = std::max(own.order, other.order,
                                 [](const auto& a, const auto& b) { return a.size() < b.size(); });
    const auto window = whole.begin() + plan.rotary_offset;
    if (plan.rotary_dim > 0) std::sort(window, window + plan.rotary_dim);
    differs = differs || order_in_window(own.order, plan) != order_in_window(other.order, plan);
    is_shared = is_shared || std::is_sorted(whole.begin(), whole.end());
  }
  Diagnosis& found = own.found;
  if (differs) {
    found.faults.push_back(
        {Fault::Kind::pairing,
         message("its outputs are permuted (dim {} went to {}), and those of the other tensor are "
                 "not permuted alike",
                 moved - own.order.begin(), *moved),
         "write the outputs of Q and K in the same order"});
    found.notes.clear();
    found.is_conclusive = true;
  } else if (found.faults.empty()) {
    found.notes.emplace_back(
        is_shared ? "the outputs of Q and K are permuted alike, which changes no score"
                  : "the outputs are permuted, which is right only if those of Q and K are "
                    "permuted alike: that needs a dump of both");
    found.is_conclusive = found.is_conclusive && is_shared;
  }
}

}  // namespace detail::diagnosis

/// Measures the rotation that an engine applied in each of `dumps`, which meet in one attention as
/// Q and K do, and names its mistakes against that layer of the model. Outputs that are all
/// permuted alike are right. `length` picks the plan of LongRoPE and dynamic NTK; 0 means the
/// largest position of all plus one. Errors: a layer outside the model; a dump that is empty or all
/// zero, has NaN or infinity before the rotation, or whose heads or positions do not suit the plan.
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
  std::vector<Examined> all;
  for (const Dump& dump : dumps) {
    const Result<Examined> own = examine(model, layer, dump, length != 0 ? length : longest,
                                         all.empty() ? Permutation{} : all.back().order);
    if (!own) return error_in(dump, own.error());
    all.push_back(*own);
  }
  std::vector<Diagnosis> found;
  for (Examined& own : all) {
    judge_order(own, all, *planned);
    found.push_back(own.found);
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
