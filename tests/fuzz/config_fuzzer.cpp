// The input is read twice: as a file, and as choices among the names that the reader knows, since
// random bytes seldom get past the JSON parser and the family table.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>

#include "ropekit/config.hpp"

namespace {

using nlohmann::json;
using namespace ropekit;

std::string pick(FuzzedDataProvider& input, const std::vector<std::string_view>& names) {
  return std::string(names[input.ConsumeIntegralInRange<std::size_t>(0, names.size() - 1)]);
}

json choose_value(FuzzedDataProvider& input, int depth) {
  static const std::string key_text =
      detail::config::block_keys() + " " + std::string(detail::config::top_level_keys) +
      " rope_scaling rope_parameters text_config vision_config per_layer_config 0 1 head_dim "
      "hidden_size num_attention_heads num_hidden_layers layer_types layers_block_type block_types "
      "full_attention sliding_attention sliding_window sliding_window_pattern compress_ratios "
      "attn_layer_indices first_k_dense_replace mlp_layer_types hybrid_layer_pattern alibi "
      "qk_rope_head_dim qk_nope_head_dim use_mem_rope partial_rotary_factors model_type "
      "architectures yarn dim n_layers n_heads use_scaled_rope nope dsa nope_layer_interval "
      "block_configs attention no_op mixer_types first_layers_types num_hybrid_layers_block "
      "rope_head_dim rope_ratio seq_length attention_head_dim axes_dims_rope axes_dims rope_scale "
      "scale_factor rope_freq_dim rotary_scaling_factor kv_lora_rank dual_chunk_attention_config "
      "chunk_size "
      "local_size head_dims n_head attn_config moe_args num_layers";
  static const std::string word_text =
      detail::scheme_names() + " su mrope LLG full_attention sliding_attention mamba";
  static const auto keys = detail::words_of(key_text);
  static const auto words = detail::words_of(word_text);
  json value;
  switch (depth == 0 ? 6 : input.ConsumeIntegralInRange(0, depth < 4 ? 6 : 4)) {
    case 0: return value;
    case 1: return input.ConsumeIntegral<std::int8_t>();
    case 2: return input.PickValueInArray({0.25, 0.5, 1e-12, 1e18, 4096.0, 2147483648.0});
    case 3: return input.ConsumeFloatingPoint<double>();
    case 4: return pick(input, words);
    case 5:
      for (int n = input.ConsumeIntegralInRange(0, 4); n > 0; --n) {
        value.push_back(choose_value(input, depth + 1));
      }
      return value;
    default:
      for (int n = input.ConsumeIntegralInRange(0, 6); n > 0; --n) {
        const std::string key = pick(input, keys);
        value[key] = choose_value(input, depth + 1);
      }
      return value;
  }
}

void check_text(std::string_view text) {
  if (detail::printable(text, text.size()) != text) std::abort();
}

void check(const Result<Model>& model) {
  if (!model) return check_text(model.error().message);
  if (model->layer_count() == 0) std::abort();
  for (const Plan& plan : model->plans()) {
    if (!std::isfinite(plan.gain * plan.softmax_multiplier * plan.inv_freq[0])) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  const LoadOptions options{.policy = input.ConsumeBool() ? Policy::lenient : Policy::strict,
                            .on_warning = check_text};
  check(parse_config(std::string_view(reinterpret_cast<const char*>(data), size), "", options));

  json config = choose_value(input, 0);
  const auto table = input.PickValueInArray(detail::config::family_tables);
  const auto& row = table[input.ConsumeIntegralInRange<std::size_t>(0, table.size() - 1)];
  const std::string name = pick(input, detail::words_of(row.names));
  config.emplace(name[0] < 'a' ? "_class_name" : "model_type", name);
  config.emplace("num_hidden_layers", 2);
  config.emplace("head_dim", 8);
  config.emplace("max_position_embeddings", 64);
  check(parse_config(config, "", options));
  return 0;
}
