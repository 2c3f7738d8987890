// Reads a GGUF file's Layers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "ropekit/read/build.hpp"
#include "ropekit/read/gguf/architecture.hpp"
#include "ropekit/read/gguf/keys.hpp"

namespace ropekit::detail::gguf {

inline constexpr const char* window_key = "attention.sliding_window";
inline constexpr const char* pattern_key = "attention.sliding_window_pattern";
inline constexpr const char* rotation_flags_key = "attention.rope_pattern";

// Without the layers of multi-token prediction, which the main graph does not run.
inline std::size_t count_layers(Keys& keys, const Architecture& row) {
  const int blocks = keys.count("block_count", 1, max_layers);
  const int layers = blocks - keys.count_or("nextn_predict_layers", 0, 0, blocks - 1);
  const int loops =
      row.quirks.has(Quirk::loops) ? keys.count_or("num_loops", 1, 1, max_layers / layers) : 1;
  return static_cast<std::size_t>(layers) * static_cast<std::size_t>(loops);
}

inline bool slides(Keys& keys, const Architecture& row, std::size_t count) {
  if (row.sliding.cycle.empty()) return false;
  if (row.quirks.has(Quirk::slides_if_64)) {
    return count == 64 || (keys.states(pattern_key) && keys.count_or(window_key, 0) > 0);
  }
  if (row.quirks.has(Quirk::zero_window_is_off)) return keys.count_or(window_key, 1) > 0;
  return !row.sliding.needs_window || keys.count_or(window_key, 0) > 0;
}

inline Layers read_sliding_layers(Keys& keys, std::string_view cycle, std::size_t count) {
  if (keys.is_array(pattern_key) || cycle == "?") {
    Layers layers;
    for (const int is_local : keys.list(pattern_key, count)) {
      layers.push_back(is_local != 0 ? Layer::local : Layer::global);
    }
    return layers;
  }
  if (!keys.has(pattern_key)) return repeat_cycle(cycle, count);
  const auto period = static_cast<std::size_t>(keys.count(pattern_key, 0, max_layers));
  // with_period tells the odd layer by the two before it.
  return repeat_cycle(period == 0 ? "L" : with_period(cycle == "LG" ? "LLG" : cycle, period),
                      count);
}

// Nonzero for each layer that the file's own keys leave on.
inline std::vector<int> read_switches(Keys& keys, const Architecture& row, std::size_t count) {
  const char* const key = row.skips == Skips::without_kv_heads ? "attention.head_count_kv"
                          : row.skips == Skips::recurrent      ? "attention.recurrent_layers"
                                                               : rotation_flags_key;
  std::vector<int> on(count, 1);
  if (row.skips != Skips::nothing ? keys.has(key) : keys.states(key)) on = keys.list(key, count);
  if (row.skips != Skips::recurrent) return on;
  if (keys.has(key)) {
    for (int& flag : on) flag = flag == 0 ? 1 : 0;
    return on;
  }
  const auto interval = static_cast<std::size_t>(
      row.interval == 0 ? keys.count("full_attention_interval", 1, max_layers)
                        : keys.count_or("full_attention_interval", row.interval, 1));
  for (std::size_t i = 0; i < count; ++i) on[i] = (i + 1) % interval == 0 ? 1 : 0;
  return on;
}

inline std::string rotating_cycle(Keys& keys, const Architecture& row, std::size_t count) {
  const EnumSet<Quirk> quirks = row.quirks;
  if (quirks.has(Quirk::finetuned_switch) && !keys.flag("rope.scaling.finetuned", true)) return "-";
  if (row.rotating != "-" && row.skips == Skips::nothing && keys.states(rotation_flags_key)) {
    return "G";
  }
  if (quirks.has(Quirk::rotates_if_32) && count != 32) return "-";
  if (quirks.has(Quirk::cycle_needs_window) && (!slides(keys, row, count) || count == 4)) {
    return "G";
  }
  if (quirks.has(Quirk::zero_window_is_off) && !slides(keys, row, count)) {
    return with_period("GG-", count);
  }
  if (!quirks.has(Quirk::decision_layers)) return std::string(row.rotating);
  const auto last = static_cast<std::size_t>(
      keys.count_or("decision.block_count", 0, 0, static_cast<int>(count)));
  return std::string(count - last, 'G') + std::string(last, '-');
}

inline Layers read_layers(Keys& keys, const Architecture& row) {
  const std::size_t count = count_layers(keys, row);
  Layers layers(count, Layer::global);
  if (slides(keys, row, count)) {
    layers = read_sliding_layers(keys, row.sliding.cycle, count);
    const int dense = row.quirks.has(Quirk::dense_lead_rotates)
                          ? keys.count("leading_dense_block_count", 0, static_cast<int>(count))
                          : 0;
    if (!row.sliding.full_rotates) {
      std::replace(layers.begin() + dense, layers.end(), Layer::global, Layer::none);
    }
  }
  const Layers rotating = repeat_cycle(rotating_cycle(keys, row, count), count);
  const std::vector<int> switches = read_switches(keys, row, count);
  for (std::size_t i = 0; i < count; ++i) {
    if (rotating[i] == Layer::none || switches[i] == 0) layers[i] = Layer::none;
  }
  return layers;
}

}  // namespace ropekit::detail::gguf
