// How two models rotate differently.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ropekit/diagnose/difference.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::detail {

// Compares at one length, and then just before the next change or at twice the last one, where a
// scheme that changes with each token has had room to show.
inline Result<std::vector<Difference>> compare_specs(const Spec& a, const Spec& b,
                                                     std::int64_t length, bool may_be_reordered) {
  const auto first = std::make_unique<Plan>();
  const auto second = std::make_unique<Plan>();
  std::vector<Difference> found;
  const auto compare_at = [&](std::int64_t tokens, std::int64_t from_length) -> Status {
    ROPEKIT_TRY(fill_plan(a, tokens, *first));
    ROPEKIT_TRY(fill_plan(b, tokens, *second));
    if (may_be_reordered) second->pairing = first->pairing;
    for (Difference& difference : compare_plans(*first, *second)) {
      const auto is_same = [&](const Difference& old) { return old.message == difference.message; };
      if (std::any_of(found.begin(), found.end(), is_same)) continue;
      difference.from_length = from_length;
      found.push_back(std::move(difference));
    }
    return {};
  };
  ROPEKIT_TRY(compare_at(length, 0));
  if (length != 0) return found;
  const std::set<std::int64_t> limits{first->max_length, second->max_length, max_sequence_length};
  for (auto limit = limits.begin(); *limit < max_sequence_length; ++limit) {
    ROPEKIT_TRY(compare_at(min(2 * *limit, *std::next(limit)), *limit + 1));
  }
  return found;
}

inline void compare_layers(const Model& a, const Model& b, std::vector<Difference>& found) {
  if (a.layer_count() != b.layer_count()) {
    Difference& extra = found.emplace_back();
    extra.message = message("there are {} layers, against {}", a.layer_count(), b.layer_count());
    for (int i = 0; i < max(a.layer_count(), b.layer_count()); ++i) {
      if (i >= min(a.layer_count(), b.layer_count())) extra.layers.push_back(i);
    }
  }
  for (const Model* const rotating : {&a, &b}) {
    const Model* const still = rotating == &a ? &b : &a;
    std::vector<int> layers;
    for (std::size_t i = 0; i < min(a.layers().size(), b.layers().size()); ++i) {
      if (rotating->layers()[i] == Model::no_plan || still->layers()[i] != Model::no_plan) continue;
      layers.push_back(static_cast<int>(i));
    }
    if (layers.empty()) continue;
    found.push_back({Difference::Kind::layers,
                     message("{}: only the {} model rotates", numbered("layer", layers),
                             rotating == &a ? "first" : "second"),
                     layers});
  }
}

// A GGUF file leaves its tower to another file, so its lack of one is no difference.
inline Status compare_towers(const Model& a, const Model& b, std::vector<Difference>& found) {
  if (a.is_gguf || b.is_gguf || (!a.vision && !b.vision)) return {};
  if (!a.vision || !b.vision) {
    found.push_back({Difference::Kind::layers,
                     message("vision tower: only the {} model has one that ropekit knows",
                             a.vision ? "first" : "second")});
    return {};
  }
  const auto differences = compare_specs(*a.vision, *b.vision, 0, /*may_be_reordered=*/false);
  ROPEKIT_TRY(differences);
  for (const Difference& difference : *differences) {
    found.emplace_back(difference).message = "vision tower: " + difference.message;
  }
  return {};
}

}  // namespace ropekit::detail

namespace ropekit {

/// How the layers of `a` and `b` rotate differently, in a sequence of `length` tokens, or with 0 at
/// any length. Float32 rounding is no difference, nor is a pairing that the GGUF converter's
/// reordering of Q and K explains. A difference between the vision towers names no layer.
/// Errors: as make_plan.
inline Result<std::vector<Difference>> diff(const Model& a, const Model& b,
                                            std::int64_t length = 0) {
  std::vector<Difference> found;
  detail::compare_layers(a, b, found);
  std::map<std::pair<std::size_t, std::size_t>, std::vector<int>> layers_by_specs;
  for (std::size_t i = 0; i < detail::min(a.layers().size(), b.layers().size()); ++i) {
    if (a.layers()[i] == Model::no_plan || b.layers()[i] == Model::no_plan) continue;
    layers_by_specs[{a.layers()[i], b.layers()[i]}].push_back(static_cast<int>(i));
  }
  for (const auto& [indices, layers] : layers_by_specs) {
    const Spec& first = a.specs()[indices.first];
    const Spec& second = b.specs()[indices.second];
    const auto differences = detail::compare_specs(
        first, second, length,
        a.source_pairing == second.pairing || b.source_pairing == first.pairing);
    ROPEKIT_TRY(differences);
    for (Difference difference : *differences) {
      const std::int64_t shortest = difference.from_length;
      difference.layers = layers;
      difference.message =
          detail::numbered("layer", layers) +
          (shortest > 0 ? detail::message(", past {} tokens: ", shortest - 1) : ": ") +
          difference.message;
      found.push_back(std::move(difference));
    }
  }
  ROPEKIT_TRY(detail::compare_towers(a, b, found));
  return found;
}

}  // namespace ropekit
