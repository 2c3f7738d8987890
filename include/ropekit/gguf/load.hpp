#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <string>

#include "ropekit/gguf/architectures.hpp"
#include "ropekit/gguf/ignored_keys.hpp"
#include "ropekit/gguf/parts.hpp"
#include "ropekit/gguf/read_spec.hpp"

namespace ropekit::detail::gguf::inline ROPEKIT_ISA {

inline constexpr Architecture unknown_architecture{.tensors = Tensors::by_type};

inline const Architecture& find_architecture(const std::string& name, const LoadOptions& options,
                                             Report& report) {
  const std::string subject = message("general.architecture is \"{}\", which is not", name);
  for (const Architecture& row : architectures) {
    if (!is_among(name, row.names)) continue;
    if (!row.refusal.empty()) {
      report.fail(ErrorCode::unsupported, message("{} supported: {}", subject, row.refusal.data()));
    }
    return row;
  }
  if (!options.pairing) {
    report.fail(ErrorCode::unsupported,
                subject + " known, and no key holds the pairing; give one to read it as Llama");
  }
  report.warn(subject + " known; assuming one position axis and the same rotation in every layer");
  return unknown_architecture;
}

inline LayerSpecs read_layer_specs(Keys& keys, const Architecture& row,
                                   const LoadOptions& options) {
  const Layers layers = read_layers(keys, row);
  LayerSpecs read{.layers = std::vector<int>(layers.size(), ModelPlans::no_plan)};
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
  const Architecture& row = find_architecture(model.model_type, options, report);
  Keys keys(metadata, types, name->second, report);
  LayerSpecs read = read_layer_specs(keys, row, options);
  model.trained_length = keys.count_or("context_length", 0);
  warn_of_ignored_keys(keys, row, model.model_type, read);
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

inline Result<Model> resolve(const GgufMetadata& metadata,
                             const std::map<std::string, std::string>& types,
                             const Checkpoint& checkpoint, const LoadOptions& options) {
  Report report;
  return build_model(checkpoint, report, options, [&](Model& model) {
    return read_model(metadata, types, options, report, model);
  });
}

}  // namespace ropekit::detail::gguf::inline ROPEKIT_ISA

namespace ropekit::inline ROPEKIT_ISA {

/// Reads a GGUF file, or the first of its parts: only the keys and the RoPE tensors. The plans are
/// llama.cpp's, for the weights as the file holds them. `sequence_length` is the context that the
/// engine allocates, and `policy` has no effect. Safe to call from several threads.
/// Errors: `io`, also for a truncated file or a missing part; `invalid_config`, with the key;
/// `unsupported` for an architecture that ropekit lacks, unless `options` gives the pairing.
inline Result<Model> load_gguf(const std::filesystem::path& path, const LoadOptions& options = {}) {
  const detail::Checkpoint checkpoint = detail::checkpoint_at(path);
  detail::gguf::File file;
  if (const Status read = detail::gguf::read_all_parts(path, file); !read) {
    return detail::labelled(read.error(), checkpoint.label);
  }
  return detail::gguf::resolve(file.metadata, file.types, checkpoint, options);
}

/// As load_gguf, from keys and tensors that you have read. `label` names the model in messages,
/// and tells it from others for warning once.
inline Result<Model> parse_gguf(const GgufMetadata& metadata, const std::string& label,
                                const LoadOptions& options = {}) {
  return detail::gguf::resolve(metadata, {}, {label, label}, options);
}

}  // namespace ropekit::inline ROPEKIT_ISA
