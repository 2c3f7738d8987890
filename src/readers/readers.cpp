#include "ropekit/readers.hpp"

#ifdef ROPEKIT_WITHOUT_JSON
#include "ropekit/gguf.hpp"
#else
#include "ropekit/load.hpp"
#endif

namespace ropekit::readers {

Result<Model> load_gguf(const std::filesystem::path& path, const LoadOptions& options) {
  return ropekit::load_gguf(path, options);
}

Result<Model> parse_gguf(const GgufMetadata& metadata, const std::string& label,
                         const LoadOptions& options) {
  return ropekit::parse_gguf(metadata, label, options);
}

#ifndef ROPEKIT_WITHOUT_JSON

Result<Model> load_model(const std::filesystem::path& file_or_folder, const LoadOptions& options) {
  return ropekit::load_model(file_or_folder, options);
}

Result<Model> load_config(const std::filesystem::path& file_or_folder, const LoadOptions& options) {
  return ropekit::load_config(file_or_folder, options);
}

Result<Model> parse_config(std::string_view text, const std::string& label,
                           const LoadOptions& options) {
  return ropekit::parse_config(text, label, options);
}

Result<PromptPositions> request_positions(const MultimodalRules& rules, std::string_view json) {
  return ropekit::request_positions(rules, json);
}

#else

constexpr Error without_json{ErrorCode::unsupported,
                             "this ropekit was built without nlohmann_json, so it reads only GGUF"};

Result<Model> load_model(const std::filesystem::path& file_or_folder, const LoadOptions& options) {
  const Result<std::filesystem::path> file = detail::model_file_of(file_or_folder);
  ROPEKIT_TRY(file);
  if (detail::is_gguf_file(*file)) return ropekit::load_gguf(*file, options);
  return detail::labelled(without_json, detail::utf8_of(*file));
}

Result<Model> load_config(const std::filesystem::path& file_or_folder,
                          const LoadOptions& /*options*/) {
  return detail::labelled(without_json, detail::utf8_of(file_or_folder));
}

Result<Model> parse_config(std::string_view /*text*/, const std::string& label,
                           const LoadOptions& /*options*/) {
  return detail::labelled(without_json, label);
}

Result<PromptPositions> request_positions(const MultimodalRules& /*rules*/,
                                          std::string_view /*json*/) {
  return without_json;
}

#endif

}  // namespace ropekit::readers
