// The Spec of one kind of layer: its op, its tensors, and the caller's overrides.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ropekit/read/gguf/read_op.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit::detail::gguf {

// One divisor for each pair; empty if the file has no such tensor.
inline std::span<const float> read_divisors(Keys& keys, const Architecture& row, const char* name,
                                            const GgmlRope& op) {
  const std::vector<float>* const tensor = keys.tensor(name);
  if (tensor == nullptr) return {};
  const auto pairs = static_cast<std::size_t>(ggml::pairs_of(op));
  // Some architectures size it for the whole head, or for their widest layer.
  const bool may_be_longer = row.tensors == Tensors::long_and_short ||
                             row.tensors == Tensors::required_freqs ||
                             row.quirks.has(Quirk::halved_full_window);
  if (tensor->size() < pairs || (tensor->size() > pairs && !may_be_longer)) {
    keys.report.fail(
        ErrorCode::invalid_config,
        message("{} has {} values; it needs {}, one for each pair", name, tensor->size(), pairs));
    return {};
  }
  for (std::size_t i = 0; i < pairs; ++i) {
    if (is_within((*tensor)[i], 1e-12, 1e39)) continue;
    keys.report.fail(ErrorCode::invalid_config,
                     message("{}[{}] is {}; it must be positive", name, i, double{(*tensor)[i]}));
  }
  return {tensor->data(), pairs};
}

// llama.cpp takes the long factors if the context that it allocated, in steps of 256, is longer
// than the original one. Any other scaling stays, as divisors.
ROPEKIT_NOINLINE inline void add_long_and_short(Keys& keys, const Architecture& row,
                                                const GgmlRope& op, Spec& spec) {
  const auto short_factors = read_divisors(keys, row, "rope_factors_short.weight", op);
  const auto long_factors = read_divisors(keys, row, "rope_factors_long.weight", op);
  if (short_factors.empty() && long_factors.empty()) return;
  const auto scheme = std::make_unique<LongRope>();
  scheme->attention_factor = 1;
  scheme->original_max_position_embeddings = read_original_length(keys) / 256 * std::int64_t{256};
  for (int pair = 0; pair < ggml::pairs_of(op); ++pair) {
    const auto i = static_cast<std::size_t>(pair);
    scheme->short_factor.push_back(short_factors.empty() ? 1 : short_factors[i]);
    scheme->long_factor.push_back(long_factors.empty() ? 1 : long_factors[i]);
    if (op.freq_scale != 1) spec.divisors.push_back((1 / ggml::scale_of(op, pair)).value);
  }
  if (scheme->original_max_position_embeddings == 0) {
    scheme->short_factor = scheme->long_factor;
    scheme->original_max_position_embeddings = max_sequence_length;
  }
  spec.scaling = *scheme;
}

inline void override_scaling(Keys& keys, const Scaling& scaling, Spec& spec) {
  for (int i = 0; i < spec.divisors.size && !scaling.holds<Proportional>(); ++i) {
    if (!is_stopped(1 / spec.divisors.values[i])) continue;
    keys.report.fail(ErrorCode::invalid_argument,
                     message("rope_freqs stops some pairs; a {} override would turn them",
                             scheme_name(scaling)));
  }
  spec.scaling = scaling;
  spec.divisors.size = 0;
  spec.gain = 1;
}

// Fills a default Spec.
inline void read_spec(Keys& keys, const Architecture& row, Layer kind, Spec& spec) {
  GgmlRope op = read_op(keys, row, kind);
  Tensors tensors =
      row.tensors == Tensors::none && keys.obeys_file ? Tensors::by_type : row.tensors;
  if (kind == Layer::local && !row.sliding.takes_tensors) tensors = Tensors::none;
  if (tensors == Tensors::by_type) {
    tensors = read_scaling_type(keys) == "longrope" ? Tensors::long_and_short : Tensors::freqs;
  }
  if (tensors == Tensors::freqs || tensors == Tensors::required_freqs) {
    op.freq_factors = read_divisors(keys, row, "rope_freqs.weight", op);
  }
  if (tensors == Tensors::required_freqs && op.freq_factors.empty()) {
    keys.report.fail(ErrorCode::invalid_config,
                     "it has no rope_freqs.weight, which this architecture needs");
  }
  if (!keys.report.status()) return;
  if (const Status filled = ggml::fill_spec(op, /*least_planes=*/3, spec); !filled) {
    return keys.report.fail(ErrorCode::invalid_config,
                            message("its keys give no rotation: {}", filled.error().message));
  }
  if (tensors == Tensors::long_and_short) add_long_and_short(keys, row, op, spec);
  if (row.quirks.has(Quirk::softmax_gain)) {
    const Real gain = op.attn_factor * ggml::yarn_gain(op.freq_scale) *
                      ggml::yarn_gain(op.freq_scale, read_log_multiplier(keys, row));
    spec.softmax_multiplier = (gain * gain).value;
  }
}

}  // namespace ropekit::detail::gguf
