// The input is read twice: as a file, and as choices among the keys that the reader knows.
#include <fuzzer/FuzzedDataProvider.h>

#include <cmath>
#include <cstdlib>
#include <sstream>

#include "ropekit/diagnose/diff.hpp"
#include "ropekit/gguf.hpp"

namespace {

using namespace ropekit;

std::string pick(FuzzedDataProvider& input, std::string_view words) {
  const auto names = detail::words_of(words);
  return std::string(names[input.ConsumeIntegralInRange<std::size_t>(0, names.size() - 1)]);
}

double choose_number(FuzzedDataProvider& input) {
  if (input.ConsumeBool()) return input.ConsumeIntegralInRange(-1, 33);
  if (input.ConsumeBool()) return input.PickValueInArray({0.25, 1e-12, 1e18, 4096.0, 2147483648.0});
  return input.ConsumeFloatingPoint<float>();
}

GgufMetadata choose_metadata(FuzzedDataProvider& input) {
  constexpr std::string_view keys =
      "block_count context_length embedding_length attention.head_count attention.head_count_kv "
      "attention.key_length attention.key_length_mla attention.key_length_swa num_loops "
      "attention.sliding_window attention.sliding_window_pattern attention.recurrent_layers "
      "attention.rope_pattern full_attention_interval leading_dense_block_count "
      "nextn_predict_layers decision.block_count rope.dimension_count rope.dimension_count_swa "
      "rope.dimension_sections rope.freq_base rope.freq_base_swa rope.scale_linear "
      "rope.scaling.factor rope.scaling.alpha rope.scaling.attn_factor rope.scaling.finetuned "
      "rope.scaling.original_context_length rope.scaling.yarn_log_multiplier "
      "rope.scaling.yarn_beta_fast rope.scaling.yarn_ext_factor rope.scaling.yarn_attn_factor "
      "rope.scaling.yarn_truncate attention.compress_ratios attention.compress_rope_freq_base "
      "attention.indexer.key_length attention.cross_attention_layers attention.shared_kv_layers "
      "attention.layer_norm_rms_epsilon attention.scale attention.temperature_scale expert_count "
      "feed_forward_length rope.mrope_section rope.partial_rotary_factor rope.swa.freq_base "
      "rope.scaling.mscale rope.scaling.mscale_all_dim rope.scaling.beta_fast";
  const std::string name = pick(input, input.PickValueInArray(detail::gguf::architectures).names);
  GgufMetadata metadata;
  metadata.strings = {{"general.architecture", name},
                      {name + ".rope.scaling.type", pick(input, "none linear yarn longrope x")}};
  for (const char* key : {".block_count", ".context_length", ".attention.head_count"}) {
    metadata.numbers[name + key] = 4;
  }
  metadata.numbers[name + ".embedding_length"] = 32;
  while (input.remaining_bytes() > 0) {
    const std::string key = name + "." + pick(input, keys);
    const int kind = input.ConsumeIntegralInRange(0, 6);
    if (kind == 0) metadata.arrays[key].push_back(choose_number(input));
    if (kind == 1) {
      metadata.tensors[pick(input, "rope_freqs rope_factors_long rope_factors_short") + ".weight"]
          .resize(input.ConsumeIntegralInRange<std::size_t>(0, 5),
                  static_cast<float>(choose_number(input)));
    }
    if (kind == 2) {
      metadata.tensor_names.insert(
          pick(input, "blk.0.attn_q_norm. blk.3.nextn.eh_proj. mtp.layers.0."));
    }
    if (kind > 2) metadata.numbers[key] = choose_number(input);
  }
  return metadata;
}

void check(const Result<Model>& model) {
  if (!model) return;
  for (const Plan& plan : model->plans()) {
    if (!std::isfinite(plan.gain * plan.softmax_multiplier * plan.inv_freq[0])) std::abort();
  }
  for (int i = 0; i < model->layer_count(); ++i) {
    const Result<Attention> layer = model->attention(i);
    if (!layer || layer->kind == LayerKind::none) continue;
    if (!std::isfinite(layer->softmax_scale) || layer->head_dim <= 0) std::abort();
  }
  if (const auto differences = diff(*model, *model); differences && !differences->empty())
    std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const LoadOptions options{.policy = size % 2 == 0 ? Policy::strict : Policy::lenient,
                            .on_warning = [](std::string_view) {},
                            .repeat_warnings = true};
  std::istringstream in(std::string(reinterpret_cast<const char*>(data), size));
  if (const auto file = detail::gguf::FileParser(in, size).parse()) {
    check(detail::gguf::model_of(*file, {}, options));
  }
  FuzzedDataProvider input(data, std::min<std::size_t>(size, 100));
  check(parse_gguf(choose_metadata(input), "", options));
  return 0;
}
