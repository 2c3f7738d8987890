// Model types that use RoPE, and that no plan can describe.
#pragma once

#include "ropekit/read/json/family.hpp"

namespace ropekit::detail::config {

// clang-format off
inline constexpr Family refused_families[] = {
    {.names = "falcon_perception", .refusal = "half of each head has learned frequencies"},
    {.names = "interns1_pro interns1_pro_text",
     .refusal = "its FoPE mixes cos and sin with learned weights for each head"},
    {.names = "unlimited_ocr2",
     .architectures = "UnlimitedOCRV2ForCausalLM UnlimitedOCR2TextForCausalLM",
     .refusal = "tokens and pages have a base each; write a Spec with Frequencies and ListedAxes"},
    {.names = "pangupromoe", .architectures = "PanguProMoEV2ForCausalLM",
     .refusal = "vLLM runs it with a theta that its config contradicts; write a Spec"},
    {.names = "isaac hy_v4_flash_vl midashenglm",
     .refusal = "engines replace the position axes that its config states; write a Spec"},
    {.names = "iquest_q1_mtp inkling2_mtp inkling2_dspark hy_v4_dfly",
     .refusal = "this draft takes its rotation from the model that it serves"},
    {.names = "blt", .refusal = "it is four models; give the config of one, such as global_config"},
    {.names = "qwen2_5_omni_dit", .refusal = "only its first head rotates"},
    {.names = "gemma4_vision",
     .refusal = "each half of a head has pairs of its own; rotate the halves as two tensors"},
    {.names = "inkling2_vision lfm3_vl_vision minimax_m3_vl_vision sam3_tracker_video "
              "sam3_vit_model step3p5_vision",
     .refusal = "ropekit lacks this tower's layout; write a Spec with ListedAxes"},
};
// clang-format on

}  // namespace ropekit::detail::config
