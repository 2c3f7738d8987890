// From a GGUF file of llama.cpp or Ollama to its plans and its layers. It has no dependency.
#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "ropekit/read/gguf/architectures.hpp"
#include "ropekit/read/gguf/attention.hpp"
#include "ropekit/read/gguf/container.hpp"
#include "ropekit/read/gguf/ollama.hpp"
#include "ropekit/read/gguf/other_rotations.hpp"

namespace ropekit::detail::gguf {

inline Result<Architecture> find_architecture(const std::string& name, const LoadOptions& options,
                                              Report& report) {
  const char* const source = options.like.empty() ? "general.architecture" : "--like";
  const std::string is_not = message("{} is \"{}\", which is not", source, name);
  if (const Architecture* const row = find_row(architectures, name)) {
    if (row->refusal.empty()) return *row;
    return make_error(ErrorCode::unsupported, "{} supported: {}", is_not.c_str(),
                      std::string(row->refusal).c_str());
  }
  if (!options.like.empty()) {
    return argument_error("{} a GGUF architecture of docs/models.md", is_not.c_str());
  }
  if (!options.pairing) {
    return make_error(ErrorCode::unsupported,
                      "{} known, and no key holds the pairing. To go on, give --like ARCHITECTURE, "
                      "or --pairing with --lenient",
                      is_not.c_str());
  }
  report.doubt(
      is_not + " known, so one position axis and the same rotation in every layer are a guess",
      {.setting = Override::like});
  return Architecture{.tensors = Tensors::by_type};
}

inline Result<Model> model_of(File file, const Checkpoint& checkpoint, const LoadOptions& options) {
  GgufMetadata& metadata = file.metadata;
  for (const std::string& name : options.ignore) {
    metadata.numbers.erase(name);
    metadata.arrays.erase(name);
    metadata.strings.erase(name);
    metadata.tensors.erase(name);
    file.types.erase(name);
  }
  Report report;
  return build_model(checkpoint, report, options, [&](Model& model) -> Status {
    const auto stored = metadata.strings.find("general.architecture");
    if (stored == metadata.strings.end()) {
      return make_error(ErrorCode::invalid_config, "it has no string general.architecture");
    }
    model.model_type = printable(stored->second);
    const std::string name = options.like.empty() ? model.model_type : printable(options.like);
    const Result<Architecture> architecture = find_architecture(name, options, report);
    ROPEKIT_TRY(architecture);
    Keys keys(metadata, file.types, stored->second, options.policy, report);
    if (const auto* const dialect = find_row(ollama::dialects, name)) dialect->translate(keys);
    Draft draft(keys, *architecture);
    read_other_rotations(draft, name);
    ROPEKIT_TRY(read_model(draft, name, options, model));
    set_attentions(attention::read(draft, name, model), model);
    return {};
  });
}

}  // namespace ropekit::detail::gguf

namespace ropekit {

/// Reads a GGUF file, or the first of its parts: only the keys and the RoPE tensors. The plans are
/// for the weights as the file holds them. They obey what the file states, or under the lenient
/// policy only what llama.cpp reads. To match llama.cpp's LongRoPE, give the context that it
/// allocates as `sequence_length`. Safe to call from several threads.
/// Errors: `io`, also for a truncated file or a missing part; `invalid_config`, with the key;
/// `unsupported` for an architecture that ropekit lacks.
inline Result<Model> load_gguf(const std::filesystem::path& path, const LoadOptions& options = {}) {
  const detail::Checkpoint checkpoint = detail::checkpoint_at(path);
  Result<detail::gguf::File> file = detail::gguf::read_all_parts(path);
  if (!file) return detail::labelled(file.error(), checkpoint.label);
  return detail::gguf::model_of(*std::move(file), checkpoint, options);
}

/// As load_gguf, from keys and tensors that you have read. `label` names the model in messages,
/// and tells it from others for warning once.
inline Result<Model> parse_gguf(const GgufMetadata& metadata, const std::string& label,
                                const LoadOptions& options = {}) {
  return detail::gguf::model_of({metadata}, {label, label}, options);
}

}  // namespace ropekit
