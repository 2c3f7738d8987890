#pragma once

#include <concepts>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "ropekit/config/read_vision.hpp"
#include "ropekit/config/stray_keys.hpp"
#include "ropekit/model/load_options.hpp"
#include "ropekit/model/model.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

inline Status read_model(const Field& root, Reading& reading, const LoadOptions& options,
                         Model& model) {
  if (!root.is_object()) {
    return make_error(ErrorCode::invalid_config, "the JSON is {}; it must be an object",
                      root.shown().c_str());
  }
  const TextModel text = find_text_model(root);
  ROPEKIT_TRY(reading.report.status());

  const std::string_view block = text.family->default_block;
  const Json defaults = block.empty() ? Json() : parse_json(block);
  const ConfigSpecs specs =
      read_layer_specs(text, Field(&defaults, "the default rope_parameters", reading), options);
  ROPEKIT_TRY(reading.report.status());
  ROPEKIT_TRY(set_plans(specs, options, model));
  warn_of_stray_keys(text, specs);

  model.model_type = root["model_type"] ? root["model_type"].name() : text.type;
  const Field outer = root["thinker_config"] | root;
  const PromptFamily* const prompts = find_prompt_family(model.model_type);
  if (prompts != nullptr) model.multimodal = read_multimodal_rules(outer, prompts->rules);
  ROPEKIT_TRY(reading.report.status());

  // No plan of the text model depends on these two, so a fault in one only leaves it unset.
  const auto is_sound = [&](const char* what) {
    const Status status = reading.report.take_status();
    if (!status) {
      reading.report.warn(message("{} is left out, because {}", what, status.error().message));
    }
    return static_cast<bool>(status);
  };
  const std::int64_t length = text.length_field() ? text.length() : text.family->sizes.length;
  if (is_sound("the trained length")) model.trained_length = length;
  const Field vision = outer.any("vision_config vision_encoder");
  if (const auto tower = find_tower(vision, prompts, *text.family); vision && tower) {
    read_tower(vision, *tower, options.numerics, model.vision.emplace());
    if (!is_sound("the vision tower")) model.vision.reset();
  }
  return {};
}

inline Result<Model> resolve_json(const Json& json, Reading reading, const Checkpoint& checkpoint,
                                  const LoadOptions& options) {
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
  return resolve_json(document.root, {.repeated = std::move(document.repeated)}, checkpoint,
                      options);
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA

namespace ropekit::inline ROPEKIT_ISA {

/// Reads a config.json or a params.json, or the one in a checkpoint's folder. Safe to call from
/// several threads.
/// Errors: `io`; `invalid_config` or `unsupported`, with the key's path, the value and what is
/// allowed; `invalid_spec` or `invalid_argument` if the numbers or `options` give no rotation.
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

}  // namespace ropekit::inline ROPEKIT_ISA
