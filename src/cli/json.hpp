#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "ropekit/diagnose/diff.hpp"

namespace ropekit::cli {

using Json = nlohmann::json;

// Names from a file need not be UTF-8.
inline std::string line_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

inline const char* name_of(Difference::Kind kind) {
  constexpr const char* names[] = {
      "layers",        "window",     "pairing", "frequencies", "gain", "softmax_multiplier",
      "axes",          "layer_kind", "heads",   "clip",        "norm", "query_scale",
      "softmax_scale", "softcap"};
  return names[static_cast<int>(kind)];
}

inline Json json_of(const Difference& difference) {
  return {{"kind", name_of(difference.kind)},
          {"message", difference.message},
          {"layers", difference.layers},
          {"pairs", difference.pairs},
          {"ratio", difference.ratio != 0 ? Json(difference.ratio) : Json()},
          {"from_position", difference.from_position},
          {"from_length", difference.from_length}};
}

}  // namespace ropekit::cli
