// What both readers share: the doubts of a load, its layers, and the way from Specs to a Model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "ropekit/read/files.hpp"
#include "ropekit/read/model.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit::detail {

// Exported, so that a process has one set however many of its libraries include this.
ROPEKIT_EXPORTED inline bool is_first_warning(const std::string& checkpoint,
                                              const std::string& topic) {
  struct Warned {
    std::mutex mutex;
    std::set<std::pair<std::string, std::string>> checkpoints_and_topics;
  };
  // It is never freed, since a thread may still load a model while the process exits.
  static auto* const warned = new Warned;
  const std::lock_guard lock(warned->mutex);
  return warned->checkpoints_and_topics.emplace(checkpoint, topic).second;
}

// A member of LoadOptions that replaces what a file leaves in doubt.
enum class Override { none, like, theta, scaling, pairing };

// How a user settles a doubt, besides mending the file or choosing the lenient policy.
struct Remedy {
  std::string key{};  // to ignore, as a whole path; empty if that would not help
  Override setting = Override::none;

  bool is_taken(const LoadOptions& options) const {
    const auto names_key = [&](const std::string& name) { return key.ends_with("." + name); };
    return (setting == Override::theta && options.theta) ||
           (setting == Override::scaling && options.scaling) ||
           (setting == Override::pairing && options.pairing) ||
           std::any_of(options.ignore.begin(), options.ignore.end(), names_key);
  }

  std::string advice() const {
    constexpr const char* flags[] = {"", "--like TYPE, ", "--theta X, ", "--scaling SCHEME, ",
                                     "--pairing NAME, "};
    const std::string choices =
        flags[static_cast<int>(setting)] + (key.empty() ? "" : "--ignore " + key + ", ");
    return "To go on, fix the file or give " + choices + (choices.empty() ? "" : "or ") +
           "--lenient";
  }
};

// Keeps the first error, so that a reader can go on with a harmless value and check once.
class Report {
 public:
  void fail(ErrorCode code, const std::string& text) {
    if (status_) status_ = make_error(code, "{}", text.c_str());
  }
  const Status& status() const { return status_; }
  Status take_status() { return std::exchange(status_, Status{}); }

  // Notes something that may make the plans wrong. It is an error under the strict policy, and a
  // warning under the lenient one. Only the first doubt on a topic counts; the default topic is
  // the key, or else the text.
  void doubt(const std::string& text, const Remedy& remedy = {}, std::string topic = "") {
    if (topic.empty()) topic = remedy.key.empty() ? text : remedy.key;
    if (!status_ || is_full() || !topics_.insert(topic).second) return;
    doubts_.push_back({topic, text, remedy});
    if (is_full()) doubts_.push_back({"more", "further keys are in doubt", {}});
  }
  bool is_full() const { return doubts_.size() >= max_doubts; }

  // The first doubt that the options do not settle, unless they are lenient.
  Status check_doubts(const LoadOptions& options) const {
    for (const auto& [topic, text, remedy] : doubts_) {
      if (options.policy == Policy::lenient || remedy.is_taken(options)) continue;
      const bool is_unknown = remedy.setting == Override::like;
      return make_error(is_unknown ? ErrorCode::unsupported : ErrorCode::invalid_config, "{}{} {}",
                        text.c_str(), text.ends_with('?') ? "" : ".", remedy.advice().c_str());
    }
    return {};
  }

  // Tells the sink what it has not yet heard of `checkpoint`, and returns all warnings.
  std::vector<std::string> publish(const std::string& checkpoint, const std::string& label,
                                   const LoadOptions& options) const {
    std::vector<std::string> all;
    for (const auto& [topic, text, remedy] : doubts_) {
      if (remedy.is_taken(options)) continue;
      const std::string& line = all.emplace_back(message("{}: {}", printable_path(label), text));
      if (!is_first_warning(checkpoint, topic) && !options.repeat_warnings) continue;
      if (options.on_warning) {
        options.on_warning(line);
      } else {
        std::fprintf(stderr, "ropekit: warning: %s\n", line.c_str());
      }
    }
    return all;
  }

 private:
  static constexpr std::size_t max_doubts = 32;
  struct Doubt {
    std::string topic;
    std::string text;
    Remedy remedy;
  };

  Status status_;
  std::set<std::string> topics_;
  std::vector<Doubt> doubts_;
};

// A global layer has full attention, and a local one a sliding window. The tables write a cycle of
// layers with these letters.
enum class Layer : char { global = 'G', local = 'L', none = '-' };
using Layers = std::vector<Layer>;

inline bool has_layer(const Layers& layers, Layer kind) {
  return std::find(layers.begin(), layers.end(), kind) != layers.end();
}

// With period 6, LG and LLLG become LLLLLG, and GLL becomes GLLLLL. `period` is at least 1.
inline std::string with_period(std::string_view cycle, std::size_t period) {
  const bool odd_one_leads = cycle.size() > 2 && cycle[0] != cycle[1];
  return odd_one_leads ? cycle[0] + std::string(period - 1, cycle[1])
                       : std::string(period - 1, cycle[0]) + cycle.back();
}

// Layer 0 takes the cycle's letter number `first`.
inline Layers repeat_cycle(std::string_view cycle, std::size_t count, std::size_t first = 0) {
  Layers layers(count);
  for (std::size_t i = 0; i < count; ++i) layers[i] = Layer{cycle[(i + first) % cycle.size()]};
  return layers;
}

// In a new row of a table, any other letter would silently leave its layers unrotated.
inline void check_letters(const Layers& layers, Report& report) {
  for (const Layer layer : layers) {
    if (layer == Layer::global || layer == Layer::local || layer == Layer::none) continue;
    report.fail(ErrorCode::unsupported, "the letters of its cycle of layers must be G, L or -");
  }
}

struct LayerSpecs {
  std::vector<Spec> specs{};
  std::vector<bool> takes_overrides{};  // for each spec
  std::vector<int> layers{};            // as in ModelPlans
  bool heads_may_differ = false;        // between layers that rotate and those that do not
  // As `layers`, for `indexer_layer` and each `mtp_layer(n)` that the model has.
  std::map<int, int, std::greater<>> others{};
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

// Appends the spec of that index, with the overrides of theta and pairing.
inline Spec& add_overridden(const LayerSpecs& read, int index, const LoadOptions& options,
                            std::vector<Spec>& specs) {
  Spec& spec = specs.emplace_back(read.specs[static_cast<std::size_t>(index)]);
  spec.pairing = options.pairing.value_or(spec.pairing);
  if (read.takes_overrides[static_cast<std::size_t>(index)]) {
    spec.theta = options.theta.value_or(spec.theta);
  }
  return spec;
}

inline Status set_other_plans(const LayerSpecs& read, const LoadOptions& options, Model& model) {
  for (const auto& [layer, index] : read.others) {
    std::vector<Spec> specs;
    if (index != ModelPlans::no_plan) {
      Spec& spec = add_overridden(read, index, options, specs);
      // An indexer has weights of its own, which no reordering of Q's and K's rows touches.
      if (layer == indexer_layer)
        spec.pairing = read.specs[static_cast<std::size_t>(index)].pairing;
    }
    ROPEKIT_TRY(model.set_other_layer(layer, specs.empty() ? nullptr : specs.data(),
                                      options.sequence_length));
  }
  return {};
}

// Layers that rotate alike share a plan.
inline Status set_plans(const LayerSpecs& read, const LoadOptions& options, Model& model) {
  std::vector<Spec> specs;
  std::vector<int> layers = read.layers;
  std::map<int, int> new_index;
  std::map<RotationKey, int> by_rotation;
  for (int& index : layers) {
    if (index == ModelPlans::no_plan) continue;
    if (!new_index.contains(index)) {
      const Result<RotationKey> key = rotation_key(add_overridden(read, index, options, specs));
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
  static_cast<ModelPlans&>(model) = *std::move(plans);
  return set_other_plans(read, options, model);
}

// The usual softmax scale, with the same bits from both readers.
inline double inverse_root(double width) { return pow(Real(width), Real(-0.5)).value; }

// Gives a Model the description of each of its layers, or the reason why there is none.
inline void set_attentions(Result<std::vector<Attention>> read, Model& model) {
  if (!read) {
    model.attentions = read.error();
    return;
  }
  std::vector<Attention> layers = *std::move(read);
  for (int i = 0; i < model.layer_count(); ++i) {
    Attention& layer = layers[static_cast<std::size_t>(i)];
    if (layer.kind != LayerKind::none) layer.plan_origin = model.layer(i)->origin;
  }
  model.attentions = std::move(layers);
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
  if (model->vision) ROPEKIT_TRY(model->set_other_layer(vision_layer, &*model->vision));
  if (!model->attentions) model->attentions = labelled(model->attentions.error(), checkpoint.label);
  model->warnings = report.publish(checkpoint.identity, checkpoint.label, options);
  return std::move(*model);
}

}  // namespace ropekit::detail
