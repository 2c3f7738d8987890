// Small configs, and short ways to say what they should give.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "ropekit/config.hpp"
#include "support/catch.hpp"
#include "support/contains.hpp"

namespace configs {

// Eight layers with eight heads of 128; `keys` add to or replace those.
inline std::string text(const std::string& model_type, const std::string& keys = "") {
  auto json = nlohmann::json::parse(R"({"hidden_size": 1024, "num_attention_heads": 8,
      "num_hidden_layers": 8, "max_position_embeddings": 32768})");
  json["model_type"] = model_type;
  json.update(nlohmann::json::parse("{" + keys + "}"));
  return json.dump(1);
}

inline ropekit::Result<ropekit::Model> parse(const std::string& config,
                                             ropekit::LoadOptions options = {}) {
  options.on_warning = [](std::string_view /*warning*/) {};
  return ropekit::parse_config(config, "test", options);
}

// A config that must load with no warning.
inline ropekit::Model load(const std::string& model_type, const std::string& keys = "",
                           const ropekit::LoadOptions& options = {}) {
  auto model = parse(text(model_type, keys), options);
  INFO(model_type << ": " << keys << ": " << model.error().message);
  REQUIRE(model);
  INFO((model->warnings.empty() ? "" : model->warnings[0]));
  CHECK(model->warnings.empty());
  return *std::move(model);
}

inline ropekit::Plan plan(const std::string& model_type, const std::string& keys = "",
                          const ropekit::LoadOptions& options = {}) {
  return *load(model_type, keys, options).layer(0);
}

inline std::vector<ropekit::detail::config::Family> all_families() {
  std::vector<ropekit::detail::config::Family> rows;
  for (const auto table : ropekit::detail::config::family_tables) {
    rows.insert(rows.end(), table.begin(), table.end());
  }
  return rows;
}

// One character for each layer: the number of its plan, or '-'.
inline std::string pattern(const ropekit::Model& model) {
  std::string letters;
  for (const int index : model.layers()) {
    letters += index < 0 ? '-' : static_cast<char>('0' + index);
  }
  return letters;
}

// "half 0+64/128": the pairing, and the window in its head.
inline std::string shape_of(const ropekit::Plan& plan) {
  return (plan.pairing == ropekit::Pairing::half ? "half " : "adjacent ") +
         std::to_string(plan.rotary_offset) + "+" + std::to_string(plan.rotary_dim) + "/" +
         std::to_string(plan.head_dim);
}

// "[value, value, ...]"
inline std::string repeated(const std::string& value, int count) {
  std::string list = "[" + value;
  for (int i = 1; i < count; ++i) list += "," + value;
  return list + "]";
}

inline bool near(long double got, long double want, long double relative = 1e-14L) {
  return std::abs(got - want) <= relative * std::abs(want);
}

// Whether the plan has the frequencies of this theta, each divided by `factor`.
inline bool has_theta(const ropekit::Plan& plan, long double theta, long double factor = 1) {
  for (int i = 0; i < plan.rotary_dim / 2; ++i) {
    if (!near(plan.inv_freq[i], std::pow(theta, -2.0L * i / plan.rotary_dim) / factor)) {
      return false;
    }
  }
  return plan.rotary_dim > 0;
}

using test::contains;

}  // namespace configs
