// The plans of a whole model, of a pipeline stage, or for another sequence length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/plan/other_layers.hpp"

namespace ropekit {

/// The plans of a model's layers, by global layer number. `vision_layer`, `indexer_layer` and
/// `mtp_layer(n)` serve as numbers too, if `other_layers()` lists them.
class ModelPlans {
 public:
  /// In `layers()`, a layer that rotates nothing.
  static constexpr int no_plan = -1;

  /// Layer i gets `specs[layers[i]]`, built for a sequence of `length` tokens. A layer with
  /// `no_plan` gets `no_rope_of(unrotated_head_dim)`.
  /// Errors: an invalid spec, an index outside `specs`, more than `max_layers` layers.
  static Result<ModelPlans> make(std::vector<Spec> specs, std::vector<int> layers,
                                 std::int64_t length = 0, int unrotated_head_dim = -1) {
    if (layers.size() > max_layers) {
      return detail::spec_error("there are {} layers; the limit is {}", layers.size(), max_layers);
    }
    for (const int index : layers) {
      if (index < no_plan || index >= static_cast<int>(specs.size())) {
        return detail::spec_error("a layer takes spec {}; there are {}", index, specs.size());
      }
    }
    ModelPlans model;
    model.plans_.reserve(specs.size());
    for (const Spec& spec : specs) {
      ROPEKIT_TRY(detail::check_served(spec, length));
      ROPEKIT_TRY(detail::fill_plan(spec, length, model.plans_.emplace_back()));
    }
    if (unrotated_head_dim > 0) {
      model.unrotated_.emplace_back(no_rope).head_dim = unrotated_head_dim;
    }
    model.specs_ = std::move(specs);
    model.layers_ = std::move(layers);
    model.end_ = model.layer_count();
    return model;
  }

  /// A copy of a layer's plan. If it rotates nothing, that is `no_rope`, with the layer's
  /// `head_dim` where that is known.
  /// Error: the layer is outside the model, or outside this stage.
  ROPEKIT_INLINE Result<Plan> plan(int layer_number) const noexcept {
    const Result<const Plan&> found = layer(layer_number);
    ROPEKIT_TRY(found);
    return found.value();
  }

  /// The same for a sequence of `length` tokens, with make_plan's errors too.
  ROPEKIT_INLINE Result<Plan> plan(int layer_number, std::int64_t length) const noexcept {
    ROPEKIT_TRY(layer(layer_number));
    const Spec* const own = spec(layer_number);
    return own != nullptr ? make_plan(*own, length) : plan(layer_number);
  }

  /// As `plan`, without the copy of 10 KB: the reference dangles once this object is gone.
  ROPEKIT_INLINE Result<const Plan&> layer(int number) const noexcept ROPEKIT_BORROWED {
    const Place place = find(number);
    if (place.owner == nullptr) return no_such_layer(number);
    if (place.index == no_plan) return place.owner->unrotated();
    return place.owner->plans_[static_cast<std::size_t>(place.index)];
  }

  /// The Spec behind `layer(number)`; null if that rotates nothing, or is an error.
  ROPEKIT_INLINE const Spec* spec(int number) const noexcept ROPEKIT_BORROWED {
    const Place place = find(number);
    if (place.index == no_plan) return nullptr;
    return &place.owner->specs_[static_cast<std::size_t>(place.index)];
  }

  /// Adds or replaces `vision_layer`, `indexer_layer` or an `mtp_layer(n)`, which rotates nothing
  /// if `own` is null. Errors: any other number; as make_plan.
  Status set_other_layer(int number, const Spec* own, std::int64_t length = 0) {
    if (number != vision_layer && number != indexer_layer && detail::mtp_number(number) < 0) {
      return detail::argument_error("{} is no vision_layer, indexer_layer or mtp_layer", number);
    }
    Result<ModelPlans> made =
        own != nullptr ? make(std::vector<Spec>(1, *own), {0}, length) : make({}, {no_plan});
    ROPEKIT_TRY(made);
    std::size_t at = 0;
    while (at < others_.size() && other_layers_[at] != number) ++at;
    if (at == others_.size()) {
      other_layers_.push_back(number);
      others_.emplace_back();
    }
    others_[at] = *std::move(made);
    return {};
  }

  /// A pipeline stage: the layers [first, end), which keep their global numbers.
  /// Error: the range is empty or reaches outside this one's.
  Result<ModelPlans> stage(int first, int end) const {
    if (first < first_ || first >= end || end > end_) {
      return detail::argument_error("the stage [{}, {}) must be a non-empty part of [{}, {})",
                                    first, end, first_, end_);
    }
    ModelPlans part = *this;
    part.first_ = first;
    part.end_ = end;
    return part;
  }

  /// The same layers' plans for a sequence of `length` tokens. Errors: as make_plan.
  Result<ModelPlans> at_length(std::int64_t length) const {
    Result<ModelPlans> made = make(specs_, layers_, length, unrotated().head_dim);
    ROPEKIT_TRY(made);
    ModelPlans model = *std::move(made);
    for (const int number : other_layers_) {
      ROPEKIT_TRY(model.set_other_layer(number, spec(number), length));
    }
    model.first_ = first_;
    model.end_ = end_;
    return model;
  }

  /// The longest sequence that these plans serve; past it, call at_length.
  ROPEKIT_INLINE std::int64_t max_length() const noexcept {
    std::int64_t length = max_sequence_length;
    for (const Plan& plan : plans_) length = detail::min(length, plan.max_length);
    return length;
  }

  /// The number of layers in the whole model, even if this is a stage.
  ROPEKIT_INLINE int layer_count() const noexcept { return static_cast<int>(layers_.size()); }
  /// For each layer of the whole model, an index into `specs()` and `plans()`, or `no_plan`.
  ROPEKIT_INLINE const std::vector<int>& layers() const noexcept ROPEKIT_BORROWED {
    return layers_;
  }
  /// Each spec once, and the plan made from each.
  ROPEKIT_INLINE const std::vector<Spec>& specs() const noexcept ROPEKIT_BORROWED { return specs_; }
  ROPEKIT_INLINE const std::vector<Plan>& plans() const noexcept ROPEKIT_BORROWED { return plans_; }
  /// The numbers of the rotations outside the text layers. They are in none of the lists above, and
  /// in no fingerprint.
  ROPEKIT_INLINE const std::vector<int>& other_layers() const noexcept ROPEKIT_BORROWED {
    return other_layers_;
  }

 private:
  struct Place {
    const ModelPlans* owner = nullptr;  // null if there is no such layer
    int index = no_plan;                // into the owner's specs and plans
  };

  ROPEKIT_INLINE Place find(int number) const noexcept {
    if (number >= first_ && number < detail::min(end_, layer_count())) {
      return {this, layers_[static_cast<std::size_t>(number)]};
    }
    for (std::size_t i = 0; i < others_.size(); ++i) {
      if (other_layers_[i] == number) return {&others_[i], others_[i].layers_[0]};
    }
    return {};
  }

  ROPEKIT_INLINE Error no_such_layer(int number) const noexcept {
    if (number == vision_layer || number == indexer_layer) {
      return detail::argument_error("this model has no {} that ropekit knows",
                                    number == vision_layer ? "vision tower" : "indexer");
    }
    if (const int mtp = detail::mtp_number(number); mtp >= 0) {
      return detail::argument_error(
          "this model has no multi-token-prediction layer {} that ropekit knows", mtp);
    }
    return detail::argument_error("layer {} is outside the layers {} to {}", number, first_,
                                  end_ - 1);
  }

  ROPEKIT_INLINE const Plan& unrotated() const noexcept {
    return unrotated_.empty() ? no_rope : unrotated_[0];
  }

  std::vector<Spec> specs_;
  std::vector<Plan> plans_;
  std::vector<Plan> unrotated_;  // It holds one plan or none, to keep 10 KB out of this object.
  std::vector<int> layers_;
  std::vector<int> other_layers_;
  std::vector<ModelPlans> others_;  // for each of those, a model of that one layer
  int first_ = 0;
  int end_ = 0;
};

inline namespace ROPEKIT_ISA {

/// A hash of every layer's plan, in order. It covers the whole model, so all stages share it.
inline std::uint64_t fingerprint(const ModelPlans& model) noexcept {
  detail::Hash hash{};
  for (const int index : model.layers()) {
    const bool rotates = index != ModelPlans::no_plan;
    hash.add(fingerprint(rotates ? model.plans()[static_cast<std::size_t>(index)] : no_rope));
  }
  return hash.value;
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
