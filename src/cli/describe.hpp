// Words and numbers that several commands print.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string>
#include <vector>

#include "messages.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::cli {

inline std::string hex(std::uint64_t fingerprint) { return fmt::format("{:016x}", fingerprint); }

// "layers 0-4, 6": those whose entry in `layers` is `index`. Empty if there are none.
inline std::string layers_with(const std::vector<int>& layers, int index) {
  std::string text;
  for (std::size_t first = 0, end = 0; first < layers.size(); first = end) {
    while (end < layers.size() && layers[end] == layers[first]) ++end;
    if (layers[first] != index) continue;
    text += (text.empty() ? "" : ", ") + std::to_string(first);
    if (end > first + 1) text.append("-").append(std::to_string(end - 1));
  }
  if (text.empty()) return text;
  return (text.find_first_of(",-") == std::string::npos ? "layer " : "layers ") + text;
}

// The scheme's member of that name; 0 if it has no such number.
inline double number_in(const Scaling& scaling, std::string_view name) {
  for (const auto& [key, value] : named_scheme(scaling).members) {
    if (key != name) continue;
    if (const auto* whole = std::get_if<std::int64_t>(&value)) return static_cast<double>(*whole);
    if (const auto* real = std::get_if<double>(&value)) return *real;
  }
  return 0;
}

// In tokens; 0 for a pair that stands still, as one does under GGUF's divisor of 1e30.
inline double wavelength_of(double frequency) {
  return std::abs(frequency) < 1e-25 ? 0 : 2 * std::numbers::pi / std::abs(frequency);
}

// The context that a spec's scaling starts from, in tokens; 0 if the config does not say.
inline double trained_context(const Model& model, const Spec& spec) {
  const double original = number_in(spec.scaling, "original_max_position_embeddings");
  return original > 0 ? original : static_cast<double>(model.trained_length);
}

// What a scheme did to one pair.
struct PairScaling {
  enum Band { kept, by_factor, other, stopped } band;
  double wavelength;  // in tokens; not for a stopped pair
  double unscaled_wavelength;

  double slowdown() const { return wavelength / unscaled_wavelength; }
};

inline std::vector<PairScaling> compare_with_unscaled(Spec spec, const Plan& plan) {
  const double factor = number_in(spec.scaling, "factor");
  spec.scaling = Unscaled{};
  spec.divisors.size = 0;
  const Result<Plan> unscaled = make_plan(spec);
  std::vector<PairScaling> pairs;
  for (int i = 0; i < plan.rotary_dim / 2; ++i) {
    PairScaling pair{PairScaling::other, wavelength_of(plan.inv_freq[i]),
                     wavelength_of((unscaled ? *unscaled : plan).inv_freq[i])};
    if (std::abs(pair.slowdown() - factor) < 1e-6 * factor) pair.band = PairScaling::by_factor;
    if (std::abs(pair.slowdown() - 1) < 1e-6) pair.band = PairScaling::kept;
    if (pair.wavelength == 0) pair.band = PairScaling::stopped;
    pairs.push_back(pair);
  }
  return pairs;
}

}  // namespace ropekit::cli
