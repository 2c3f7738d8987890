// From a checkpoint's config.json to the plans of its layers. Needs nlohmann_json.
#pragma once

#include <concepts>
#include <filesystem>
#include <string>
#include <string_view>

#include "ropekit/read/json/read_config.hpp"
#include "ropekit/read/json/request.hpp"
#include "ropekit/read/other_formats.hpp"

namespace ropekit {

/// Reads a config.json or a params.json, or the one in a checkpoint's folder. Safe to call from
/// several threads.
/// Errors: `io`; `invalid_config` or `unsupported`, with the key's path, the value and what is
/// allowed, also for a key that is not obeyed; `unsupported` for another program's format, with
/// what to load instead; `invalid_spec` or `invalid_argument` if the numbers or `options` give no
/// rotation.
inline Result<Model> load_config(const std::filesystem::path& file_or_folder,
                                 const LoadOptions& options = {}) {
  const std::filesystem::path file = detail::config_file_of(file_or_folder);
  const detail::Checkpoint checkpoint = detail::checkpoint_at(file);
  const Result<std::string> text = detail::read_json_file(file);
  if (!text) {
    return detail::labelled(detail::explain_missing_config(file, text.error()), checkpoint.label);
  }
  if (!detail::config::may_be_json_object(*text)) {
    const Status format = detail::check_not_other_format(file);
    if (!format) return detail::labelled(format.error(), checkpoint.label);
  }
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
