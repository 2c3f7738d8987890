// Small GGUF metadata, and what the tests ask of the Model that it gives.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "ropekit/gguf.hpp"
#include "support/checks.hpp"
#include "support/reference.hpp"

namespace test {

using namespace ropekit;
using Numbers = std::map<std::string, double>;

inline const LoadOptions quiet{.on_warning = [](std::string_view /*warning*/) {}};
inline const LoadOptions as_llama_cpp{.policy = Policy::lenient, .on_warning = quiet.on_warning};

// Eight layers with heads of 64, and `numbers` without the architecture's name.
inline GgufMetadata keys(const std::string& name, Numbers numbers = {},
                         const char* type = nullptr) {
  GgufMetadata metadata{.strings = {{"general.architecture", name}}};
  numbers.insert({{"block_count", 8},
                  {"context_length", 4096},
                  {"embedding_length", 256},
                  {"attention.head_count", 4}});
  const std::string prefix = name + ".";
  for (const auto& [key, value] : numbers) metadata.numbers[prefix + key] = value;
  if (type != nullptr) metadata.strings[name + ".rope.scaling.type"] = type;
  return metadata;
}

inline Model model_of(const GgufMetadata& metadata, const LoadOptions& options = as_llama_cpp) {
  auto model = parse_gguf(metadata, "test", options);
  REQUIRE_OK(model);
  return *std::move(model);
}

inline std::string pattern_of(const GgufMetadata& metadata,
                              const LoadOptions& options = as_llama_cpp) {
  const Model model = model_of(metadata, options);
  std::string letters;
  for (const int plan : model.layers()) letters += plan < 0 ? '-' : static_cast<char>('0' + plan);
  return letters;
}

// Within the float32 rounding of a file's numbers.
inline bool turns_as(const Plan& plan, const Spec& spec) {
  const Reference reference(spec);
  WorstError worst;
  worst.add(plan.gain / reference.gain - 1);
  for (std::size_t i = 0; i < reference.inv_freq.size(); ++i) {
    worst.add(plan.inv_freq[i] / reference.inv_freq[i] - 1);
  }
  return worst.value() <= 2e-7 && plan.head_dim == spec.head_dim && plan.pairing == spec.pairing &&
         plan.rotary_dim == 2 * std::ssize(reference.inv_freq) &&
         plan.rotary_offset == spec.rotary_offset;
}

inline constexpr Pairing half = Pairing::half;
inline constexpr Pairing adjacent = Pairing::adjacent;

}  // namespace test
