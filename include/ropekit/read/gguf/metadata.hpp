#pragma once

#include <map>
#include <string>
#include <vector>

namespace ropekit {

/// What RoPE needs of a GGUF file, for an engine that has parsed one. Keys have their whole names,
/// such as "llama.rope.freq_base". Give all that do not begin with "tokenizer.".
struct GgufMetadata {
  std::map<std::string, double> numbers{};  ///< Of any type; a flag is 0 or 1.
  std::map<std::string, std::vector<double>> arrays{};
  std::map<std::string, std::string> strings{};
  /// Those of "rope_freqs.weight", "rope_factors_short.weight" and "rope_factors_long.weight"
  /// that the file has.
  std::map<std::string, std::vector<float>> tensors{};
};

}  // namespace ropekit
