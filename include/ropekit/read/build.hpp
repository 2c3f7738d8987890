// From the Specs that a reader found to a Model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "ropekit/core/linkage.hpp"
#include "ropekit/read/files.hpp"
#include "ropekit/read/model.hpp"
#include "ropekit/read/report.hpp"

namespace ropekit::detail {

// A global layer has full attention, and a local one a sliding window. The tables write a cycle of
// layers with these letters.
enum class Layer : char { global = 'G', local = 'L', none = '-' };
using Layers = std::vector<Layer>;

// With period 6, LLLG becomes LLLLLG and GLL becomes GLLLLL. `period` is at least 1.
inline std::string with_period(std::string_view cycle, std::size_t period) {
  const std::string common(period - 1, cycle[1]);
  return cycle[0] == cycle[1] ? common + cycle.back() : cycle[0] + common;
}

// Layer 0 takes the cycle's letter number `first`.
inline Layers repeat_cycle(std::string_view cycle, std::size_t count, std::size_t first = 0) {
  Layers layers(count);
  for (std::size_t i = 0; i < count; ++i) layers[i] = Layer{cycle[(i + first) % cycle.size()]};
  return layers;
}

// From the Specs that a reader found to a Model.

struct LayerSpecs {
  std::vector<Spec> specs{};
  std::vector<bool> takes_overrides{};  // for each spec
  std::vector<int> layers{};            // as in ModelPlans
  bool heads_may_differ = false;        // between layers that rotate and those that do not
};

// Equal for specs that rotate alike: the first plan, where it ends, and the plan after it.
using RotationKey = std::tuple<std::uint64_t, std::int64_t, std::uint64_t>;

inline Result<RotationKey> rotation_key(const Spec& spec) {
  Plan first{};
  Plan next{};
  ROPEKIT_TRY(fill_plan(spec, 0, first));
  ROPEKIT_TRY(fill_plan(spec, min(first.max_length + 1, max_sequence_length), next));
  return RotationKey{fingerprint(first), first.max_length, fingerprint(next)};
}

// Applies the overrides of theta and pairing, and lets layers that rotate alike share a plan.
inline Status set_plans(const LayerSpecs& read, const LoadOptions& options, ModelPlans& model) {
  std::vector<Spec> specs;
  std::vector<int> layers = read.layers;
  std::map<int, int> new_index;
  std::map<RotationKey, int> by_rotation;
  for (int& index : layers) {
    if (index == ModelPlans::no_plan) continue;
    if (!new_index.contains(index)) {
      Spec& spec = specs.emplace_back(read.specs[static_cast<std::size_t>(index)]);
      spec.pairing = options.pairing.value_or(spec.pairing);
      if (read.takes_overrides[static_cast<std::size_t>(index)]) {
        spec.theta = options.theta.value_or(spec.theta);
      }
      const Result<RotationKey> key = rotation_key(spec);
      ROPEKIT_TRY(key);
      const auto [found, is_new] =
          by_rotation.try_emplace(*key, static_cast<int>(specs.size()) - 1);
      if (!is_new) specs.pop_back();
      new_index[index] = found->second;
    }
    index = new_index[index];
  }
  const bool has_one_width = !specs.empty() && !read.heads_may_differ &&
                             std::all_of(specs.begin(), specs.end(), [&](const Spec& spec) {
                               return spec.head_dim == specs[0].head_dim;
                             });
  const int head_dim = has_one_width ? specs[0].head_dim : no_rope.head_dim;
  Result<ModelPlans> plans =
      ModelPlans::make(std::move(specs), std::move(layers), options.sequence_length, head_dim);
  ROPEKIT_TRY(plans);
  model = *std::move(plans);
  return {};
}

// Runs `read(model)`, and hands its error or the report's warnings to the caller.
template <class Read>
Result<Model> build_model(const Checkpoint& checkpoint, const Report& report,
                          const LoadOptions& options, const Read& read) {
  const auto model = std::make_unique<Model>();  // 20 KB, beside those of the result
  const Status status = read(*model);
  // A doubt comes first, since it is often the cause of a later error.
  if (const Status sure = report.check_doubts(options); !sure) {
    return labelled(sure.error(), checkpoint.label);
  }
  if (!status) return labelled(status.error(), checkpoint.label);
  model->warnings = report.publish(checkpoint.identity, checkpoint.label, options);
  return std::move(*model);
}

}  // namespace ropekit::detail
