#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "ropekit/config/load_options.hpp"
#include "ropekit/config/model.hpp"
#include "ropekit/config/read_vision.hpp"
#include "ropekit/config/stray_keys.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

struct Checkpoint {
  std::string label;     // for messages
  std::string identity;  // for warning once
};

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
  const LayerSpecs specs =
      read_layer_specs(text, Field(&defaults, "the default rope_parameters", reading), options);
  ROPEKIT_TRY(reading.report.status());
  Result<ModelPlans> plans = make_model_plans(specs, options);
  ROPEKIT_TRY(plans);
  warn_of_stray_keys(text, specs);

  static_cast<ModelPlans&>(model) = *std::move(plans);
  model.model_type = root["model_type"] ? root["model_type"].name() : text.type;
  const VisionFamily* const vision = find_row(vision_families, model.model_type);
  if (vision != nullptr) model.multimodal = read_multimodal_rules(root, vision->rules);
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
  if (vision != nullptr && root["vision_config"]) {
    read_tower(root["vision_config"], *vision, options.numerics, model.vision.emplace());
    if (!is_sound("the vision tower")) model.vision.reset();
  }
  return {};
}

inline Result<Model> resolve_json(const Json& json, Reading reading, const Checkpoint& checkpoint,
                                  const LoadOptions& options) {
  const auto model = std::make_unique<Model>();  // 16 KB, and threads may have little stack
  const Status read = read_model(Field(&json, "", reading), reading, options, *model);
  if (!read) return labelled(read.error(), checkpoint.label);
  model->warnings = reading.report.publish(checkpoint.identity, checkpoint.label, options);
  return std::move(*model);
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

// Resolves links in the folder only: in a download cache, two checkpoints may link to one file.
inline std::string identity_of(const std::filesystem::path& file) {
  std::error_code error;
  const auto folder =
      std::filesystem::canonical(file.has_parent_path() ? file.parent_path() : ".", error);
  return (error ? file : folder / file.filename()).string();
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA

namespace ropekit::inline ROPEKIT_ISA {

/// Reads a config.json, or the one in a checkpoint's folder. Safe to call from several threads.
/// Errors: `io`; `invalid_config` or `unsupported`, with the key's path, the value and what is
/// allowed; `invalid_spec` or `invalid_argument` if the numbers or `options` give no rotation.
inline Result<Model> load_config(const std::filesystem::path& file_or_folder,
                                 const LoadOptions& options = {}) {
  std::error_code ignored;
  const std::filesystem::path file = std::filesystem::is_directory(file_or_folder, ignored)
                                         ? file_or_folder / "config.json"
                                         : file_or_folder;
  const Result<std::string> text = detail::config::read_json_file(file);
  if (!text) return detail::labelled(text.error(), file.string());
  return detail::config::resolve_text(*text, {file.string(), detail::config::identity_of(file)},
                                      options);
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
