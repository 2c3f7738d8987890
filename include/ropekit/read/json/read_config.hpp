// From a config to a Model. Start at read_model: it finds the family, reads a Spec for each layer,
// and then judges the keys that were left unread.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "ropekit/read/json/attention.hpp"
#include "ropekit/read/json/others.hpp"
#include "ropekit/read/json/vision.hpp"

namespace ropekit::detail::config {

// per_layer_config maps layer numbers to keys that differ there. Returns the head_dims among them.
inline std::map<std::size_t, int> read_layer_head_dims(const Draft& d) {
  std::map<std::size_t, int> head_dims;
  std::set<int> distinct;
  const Field table = d["per_layer_config"];
  if (table && !table.is_object()) table.refuse("an object");
  if (!table.is_object()) return head_dims;
  for (const auto& [number, entry] : table.json().items()) {
    if (!entry.is_object()) continue;
    const bool is_number = is_layer_number(number);
    if (!is_number) table[number].refuse("under the number of a layer");
    for (const auto& member : entry.items()) {
      if (member.key() == "head_dim" && d.extent != RotatedPart::latent && is_number) {
        const int head_dim = table[number]["head_dim"].integer(2, max_head_dim);
        distinct.insert(head_dims[std::stoul(number)] = head_dim);
      } else if (is_rope_key(member.key()) || is_position_key(member.key())) {
        table[number][member.key()].refuse("absent: only head_dim is read there",
                                           ErrorCode::unsupported);
      }
    }
  }
  // Each width is a reading of the block, and time must stay linear in the size of the file.
  if (distinct.size() > 8) {
    table.refuse("one with at most 8 different head_dims", ErrorCode::unsupported);
  }
  return head_dims;
}

// One for each kind of layer that the model has and that rotates.
inline std::vector<SpecSource> find_sources(const Draft& d) {
  std::vector<SpecSource> sources;
  for (const Layer kind : {Layer::global, Layer::local}) {
    if (has_layer(d.layers, kind)) {
      SpecSource source = find_source(d, kind);
      if (!source.is_switched_off()) sources.push_back(std::move(source));
    } else if (d.local_rope.theta.keys != d.theta.keys) {
      // A config may hold the theta of a kind of layer that it lacks.
      const KeyList& keys = (kind == Layer::local ? d.local_rope.theta : d.theta).keys;
      if (!keys.empty()) d[keys[0]].mark_read();
    }
  }
  return sources;
}

// The value of a setting in one layer, if the config has a list of them; else 0.
inline double listed_value(const SpecSource& source, const Setting& setting) {
  if (!setting.may_list_layers) return 0;
  const Field value = source.draft.config.any(setting.keys).at(source.layer);
  return value ? value.number(0, 1e18) : 0;
}

struct ConfigSpecs : LayerSpecs {
  std::vector<Block> blocks{};  // those that the specs were read from
};

inline void read_layers_of(SpecSource source, const std::map<std::size_t, int>& head_dims,
                           const LoadOptions& options, ConfigSpecs& result) {
  const Draft& d = source.draft;
  const Rope& rope = source.rope();
  const bool takes_overrides = result.blocks.empty() || source.block.is_shared();
  result.blocks.push_back(source.block);
  const int usual_head_dim = read_head_dim(source);
  // Layers that agree in all three share a Spec, so that the block is read once for them.
  std::map<std::tuple<int, double, double>, Spec> by_dim_theta_fraction;
  std::map<std::pair<const Spec*, double>, int> by_spec_and_theta;
  for (std::size_t i = 0; i < d.layers.size() && d.report().status(); ++i) {
    if (d.layers[i] != source.kind) continue;
    source.layer = i;
    const int head_dim = head_dims.contains(i) ? head_dims.at(i) : usual_head_dim;
    const auto [entry, is_unread] = by_dim_theta_fraction.try_emplace(
        {head_dim, listed_value(source, rope.theta), listed_value(source, rope.fraction)});
    Spec& spec = entry->second;
    if (is_unread) read_spec(source, head_dim, options, takes_overrides, spec);
    const double theta = d.layer_thetas ? d.layer_thetas.at(i).positive() : spec.theta;
    const auto [found, is_new] =
        by_spec_and_theta.try_emplace({&spec, theta}, static_cast<int>(result.specs.size()));
    result.layers[i] = found->second;
    if (!is_new) continue;
    result.specs.emplace_back(spec).theta = theta;
    result.takes_overrides.push_back(takes_overrides);
  }
}

inline ConfigSpecs read_layer_specs(Draft& d, const LoadOptions& options) {
  if (d.layers.empty()) d.all_alike(d.layer_count());
  check_letters(d.layers, d.report());
  const std::map<std::size_t, int> head_dims = read_layer_head_dims(d);
  ConfigSpecs result{{.layers = std::vector<int>(d.layers.size(), ModelPlans::no_plan)}};
  result.heads_may_differ =
      !head_dims.empty() || d.local_rope.head_dim != d.head_dim || d.local_rope.width != d.width;
  const std::vector<SpecSource> sources = find_sources(d);
  for (const SpecSource& source : sources) {
    const std::size_t first = result.specs.size();
    read_layers_of(source, head_dims, options, result);
    // The first few are enough, and a model may have a theta for each of its layers.
    for (std::size_t i = first; i < min(result.specs.size(), first + 8); ++i) {
      accept_restatements(d, result.specs[i],
                          sources.size() > 1 ? std::optional(source.kind) : std::nullopt);
    }
  }
  return result;
}

// The plans do not depend on this count, so one that is odd only stays unknown.
inline int peek_head_count(const Field& config, const KeyList& keys) {
  for (const std::string_view key : keys) {
    const Field field = config.peek(key);
    const double number = field ? number_in(field.json()).value_or(0) : 0;
    if (field) return is_within(number, 1, 1 << 24) ? static_cast<int>(number) : 0;
  }
  return 0;
}

// Turns an error in reading `field` into a doubt, so that a lenient load only leaves it out.
inline bool was_read(const char* what, const Field& field) {
  const Status status = field.report().take_status();
  if (!status) {
    field.report().doubt(message("{} cannot be read: {}", what, status.error().message),
                         {field.path()});
  }
  return static_cast<bool>(status);
}

inline void doubt_unread_keys(const Draft& text, const ConfigSpecs& read) {
  if (read.specs.empty()) return doubt_keys_that_ask_for_rope(text);
  const UnreadKeys unread(text, read.specs[0].theta);
  for (const Block& block : read.blocks) {
    unread.check_block(block.overlay);
    unread.check_block(block.base);
  }
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    if (has_layer_entries(text[key])) unread.check_block(text[key]);
  }
  unread.check_top_level();
  for (const Field& wrapper : text.wrappers) {
    if (!has_rope_of_its_own(wrapper)) unread.check_wrapper(wrapper);
  }
}

inline Status read_model(const Field& root, Reading& reading, const LoadOptions& options,
                         Model& model) {
  if (!root.is_object()) {
    return make_error(ErrorCode::invalid_config, "the JSON is {}; it must be an object",
                      root.shown().c_str());
  }
  Draft text = find_text_model(root, options.like);
  ROPEKIT_TRY(reading.report.status());
  const ConfigSpecs specs = read_layer_specs(text, options);
  ROPEKIT_TRY(reading.report.status());
  ROPEKIT_TRY(set_plans(specs, options, model));

  model.model_type = root["model_type"] ? root["model_type"].name() : text.type;
  const Field outer = root["thinker_config"] | root;
  const PromptFamily* const prompts =
      find_row(prompt_families, options.like.empty() ? model.model_type : options.like);
  if (prompts != nullptr) model.multimodal = read_multimodal_rules(outer, prompts->rules);
  ROPEKIT_TRY(reading.report.status());

  // No plan of the text model depends on the rest.
  model.query_heads = peek_head_count(text.config, head_count_keys());
  model.key_heads = peek_head_count(
      text.config, {"num_key_value_heads", "n_kv_heads", "num_kv_heads", "multi_query_group_num"});
  const Field length = text.config.any(text.length_keys);
  model.trained_length = length ? text.length() : text.sizes.length;
  if (!was_read("the trained length", length)) model.trained_length = 0;
  const Field vision = outer.any({"vision_config", "vision_encoder"});
  std::optional<Draft> tower;
  if (const auto family = find_tower(vision, prompts, text); vision && family) {
    tower.emplace(TextConfig{vision, {}, "the vision tower"}, *family);
    read_tower(*tower, options.numerics, model.vision.emplace());
    if (!was_read("the vision tower", vision)) model.vision.reset();
  }

  doubt_misspelt_keys(reading);
  doubt_unread_keys(text, specs);
  if (tower && model.vision) {
    const UnreadKeys unread(*tower, model.vision->theta);
    unread.check_block(tower->block());
    unread.check_standard_keys(vision);
  }
  add_other_plans(text, specs, options, model);
  set_attentions(read_attentions(text, model, options), model);
  return {};
}

inline Result<Model> resolve_json(const Json& json, Reading reading, const Checkpoint& checkpoint,
                                  const LoadOptions& options) {
  reading.ignored.insert(options.ignore.begin(), options.ignore.end());
  reading.folder = checkpoint.folder;
  return build_model(checkpoint, reading.report, options, [&](Model& model) {
    return read_model(Field(&json, "", reading), reading, options, model);
  });
}

inline Result<Model> resolve_text(std::string_view text, const Checkpoint& checkpoint,
                                  const LoadOptions& options) {
  Document document;
  if (const Status parsed = parse_document(text, document); !parsed) {
    return labelled(parsed.error(), checkpoint.label);
  }
  return resolve_json(document.root, {.conflicts = document.conflicts()}, checkpoint, options);
}

}  // namespace ropekit::detail::config
