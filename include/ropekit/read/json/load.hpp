#pragma once

#include <concepts>
#include <filesystem>
#include <string>
#include <string_view>

#include "ropekit/read/json/misspelt_keys.hpp"
#include "ropekit/read/json/read_vision.hpp"
#include "ropekit/read/json/stray_keys.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::detail::config {

// The plans do not depend on these counts, so one that is odd only stays unknown.
inline void read_head_counts(const TextModel& text, Model& model) {
  const auto count = [&](std::string_view keys, int fallback) {
    for (const std::string_view key : words_of(keys)) {
      const Field field = text.config.peek(key);
      const double number = field ? number_in(field.json()).value_or(0) : 0;
      if (field) return is_within(number, 1, 1 << 24) ? static_cast<int>(number) : 0;
    }
    return fallback;
  };
  model.query_heads = count(heads_keys, 0);
  model.key_heads = count("num_key_value_heads n_kv_heads num_kv_heads multi_query_group_num", 0);
}

inline Status read_model(const Field& root, Reading& reading, const LoadOptions& options,
                         Model& model) {
  if (!root.is_object()) {
    return make_error(ErrorCode::invalid_config, "the JSON is {}; it must be an object",
                      root.shown().c_str());
  }
  const TextModel text = find_text_model(root, options.like);
  ROPEKIT_TRY(reading.report.status());

  const std::string_view block = text.family->default_block;
  const Json defaults = block.empty() ? Json() : parse_json(block);
  const ConfigSpecs specs =
      read_layer_specs(text, Field(&defaults, "the default rope_parameters", reading), options);
  ROPEKIT_TRY(reading.report.status());
  ROPEKIT_TRY(set_plans(specs, options, model));

  model.model_type = root["model_type"] ? root["model_type"].name() : text.type;
  const Field outer = root["thinker_config"] | root;
  const PromptFamily* const prompts =
      find_prompt_family(options.like.empty() ? model.model_type : options.like);
  if (prompts != nullptr) model.multimodal = read_multimodal_rules(outer, prompts->rules);
  ROPEKIT_TRY(reading.report.status());

  // No plan of the text model depends on these two, so a lenient load only leaves one unset.
  const auto is_sound = [&](const char* what, const Field& source) {
    const Status status = reading.report.take_status();
    if (!status) {
      reading.report.doubt(message("{} cannot be read: {}", what, status.error().message),
                           {source.path()});
    }
    return static_cast<bool>(status);
  };
  const std::int64_t length = text.length_field() ? text.length() : text.family->sizes.length;
  if (is_sound("the trained length", text.length_field())) model.trained_length = length;
  const Field vision = outer.any("vision_config vision_encoder");
  if (const auto tower = find_tower(vision, prompts, *text.family); vision && tower) {
    read_tower(vision, *tower, options.numerics, model.vision.emplace());
    if (!is_sound("the vision tower", vision)) model.vision.reset();
  }
  read_head_counts(text, model);
  doubt_misspelt_keys(reading);
  doubt_stray_keys(text, specs);
  if (model.vision) doubt_stray_keys_of_tower(vision, *model.vision);
  return {};
}

inline Result<Model> resolve_json(const Json& json, Reading reading, const Checkpoint& checkpoint,
                                  const LoadOptions& options) {
  reading.ignored.insert(options.ignore.begin(), options.ignore.end());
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

namespace ropekit {

/// Reads a config.json or a params.json, or the one in a checkpoint's folder. Safe to call from
/// several threads.
/// Errors: `io`; `invalid_config` or `unsupported`, with the key's path, the value and what is
/// allowed, also for a key that is not obeyed; `invalid_spec` or `invalid_argument` if the numbers
/// or `options` give no rotation.
inline Result<Model> load_config(const std::filesystem::path& file_or_folder,
                                 const LoadOptions& options = {}) {
  const std::filesystem::path file = detail::config_file_of(file_or_folder);
  const detail::Checkpoint checkpoint = detail::checkpoint_at(file);
  const Result<std::string> text = detail::config::read_json_file(file);
  if (!text) return detail::labelled(text.error(), checkpoint.label);
  return detail::config::resolve_text(*text, checkpoint, options);
}

/// As load_config, from the text of a config. `label` names the checkpoint in messages, and tells
/// it from others for warning once.
inline Result<Model> parse_config(std::string_view text, const std::string& label,
                                  const LoadOptions& options = {}) {
  return detail::config::resolve_text(text, {label, label}, options);
}

/// The same from parsed JSON, which no longer shows a key that was given twice.
// A template, because a string converts to nlohmann::json.
template <std::same_as<nlohmann::json> Json>
Result<Model> parse_config(const Json& json, const std::string& label,
                           const LoadOptions& options = {}) {
  return detail::config::resolve_json(json, {}, {label, label}, options);
}

}  // namespace ropekit
