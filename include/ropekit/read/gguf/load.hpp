#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "ropekit/read/gguf/architectures.hpp"
#include "ropekit/read/gguf/ignored_keys.hpp"
#include "ropekit/read/gguf/parts.hpp"
#include "ropekit/read/gguf/read_spec.hpp"

namespace ropekit::detail::gguf {

inline constexpr Architecture unknown_architecture{.tensors = Tensors::by_type};

inline const Architecture& find_architecture(const std::string& name, const LoadOptions& options,
                                             Report& report) {
  const std::string subject = message(
      "{} is \"{}\", which is not", options.like.empty() ? "general.architecture" : "--like", name);
  for (const Architecture& row : architectures) {
    if (!is_among(name, row.names)) continue;
    if (!row.refusal.empty()) {
      report.fail(ErrorCode::unsupported, message("{} supported: {}", subject, row.refusal.data()));
    }
    return row;
  }
  if (!options.like.empty()) {
    report.fail(ErrorCode::invalid_argument, subject + " a GGUF architecture of docs/models.md");
  } else if (!options.pairing) {
    report.fail(ErrorCode::unsupported,
                subject +
                    " known, and no key holds the pairing. To go on, give --like ARCHITECTURE, or "
                    "--pairing with --lenient");
  }
  report.doubt(
      subject + " known, so one position axis and the same rotation in every layer are a guess",
      {.setting = Override::like});
  return unknown_architecture;
}

// The plans do not depend on these counts, so one that is odd only stays unknown.
inline int head_count(const GgufMetadata& metadata, const std::string& key) {
  double count = metadata.numbers.contains(key) ? metadata.numbers.at(key) : 0;
  if (metadata.arrays.contains(key)) {
    for (const double of_layer : metadata.arrays.at(key)) count = max(count, of_layer);
  }
  return is_within(count, 1, 1 << 24) ? static_cast<int>(count) : 0;
}

inline LayerSpecs read_layer_specs(Keys& keys, const Architecture& row,
                                   const LoadOptions& options) {
  const Layers layers = read_layers(keys, row);
  LayerSpecs read{.layers = std::vector<int>(layers.size(), ModelPlans::no_plan)};
  read.heads_may_differ =
      keys.has("attention.key_length_swa") || keys.has("attention.key_length_mla_swa");
  for (const Layer kind : {Layer::global, Layer::local}) {
    if (std::find(layers.begin(), layers.end(), kind) == layers.end()) continue;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      if (layers[i] == kind) read.layers[i] = static_cast<int>(read.specs.size());
    }
    const bool has_own_rope =
        row.sliding.scale == Sliding::no_scale || row.sliding.scale == Sliding::plain;
    read.takes_overrides.push_back(read.specs.empty() || !has_own_rope);
    read_spec(keys, row, kind, read.specs.emplace_back());
    read.specs.back().numerics = options.numerics;
  }
  return read;
}

inline Status read_model(const GgufMetadata& metadata,
                         const std::map<std::string, std::string>& types,
                         const LoadOptions& options, Report& report, Model& model) {
  const auto name = metadata.strings.find("general.architecture");
  if (name == metadata.strings.end()) {
    return make_error(ErrorCode::invalid_config, "it has no string general.architecture");
  }
  model.model_type = printable(name->second);
  const std::string read_as = options.like.empty() ? model.model_type : printable(options.like);
  const Architecture& row = find_architecture(read_as, options, report);
  Keys keys(metadata, types, name->second, options.policy, report);
  LayerSpecs read = read_layer_specs(keys, row, options);
  model.is_gguf = true;
  model.trained_length = keys.count_or("context_length", 0);
  model.query_heads = head_count(metadata, keys.whole("attention.head_count"));
  model.key_heads = head_count(metadata, keys.whole("attention.head_count_kv"));
  doubt_ignored_keys(keys, row, read_as, read);
  for (std::size_t i = 0; options.scaling && i < read.specs.size(); ++i) {
    if (read.takes_overrides[i]) override_scaling(keys, *options.scaling, read.specs[i]);
  }
  ROPEKIT_TRY(report.status());
  if (row.reordered && !options.pairing && !read.specs.empty()) {
    const bool is_half = read.specs[0].pairing == Pairing::half;
    if (is_half || !row.may_have_sections) {
      model.source_pairing = is_half ? Pairing::adjacent : Pairing::half;
    }
  }
  return set_plans(read, options, model);
}

inline Result<Model> resolve(File file, const Checkpoint& checkpoint, const LoadOptions& options) {
  GgufMetadata& metadata = file.metadata;
  for (const std::string& key : options.ignore) {
    metadata.numbers.erase(key);
    metadata.arrays.erase(key);
    metadata.strings.erase(key);
    metadata.tensors.erase(key);
    file.types.erase(key);
  }
  Report report;
  return build_model(checkpoint, report, options, [&](Model& model) {
    return read_model(metadata, file.types, options, report, model);
  });
}

}  // namespace ropekit::detail::gguf

namespace ropekit {

/// Reads a GGUF file, or the first of its parts: only the keys and the RoPE tensors. The plans are
/// for the weights as the file holds them. They obey what the file states, or under the lenient
/// policy only what llama.cpp reads. `sequence_length` is the context that the engine allocates.
/// Safe to call from several threads.
/// Errors: `io`, also for a truncated file or a missing part; `invalid_config`, with the key;
/// `unsupported` for an architecture that ropekit lacks.
inline Result<Model> load_gguf(const std::filesystem::path& path, const LoadOptions& options = {}) {
  const detail::Checkpoint checkpoint = detail::checkpoint_at(path);
  detail::gguf::File file;
  if (const Status read = detail::gguf::read_all_parts(path, file); !read) {
    return detail::labelled(read.error(), checkpoint.label);
  }
  return detail::gguf::resolve(std::move(file), checkpoint, options);
}

/// As load_gguf, from keys and tensors that you have read. `label` names the model in messages,
/// and tells it from others for warning once.
inline Result<Model> parse_gguf(const GgufMetadata& metadata, const std::string& label,
                                const LoadOptions& options = {}) {
  return detail::gguf::resolve({metadata}, {label, label}, options);
}

}  // namespace ropekit
