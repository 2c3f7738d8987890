// What the readers take and give.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/multimodal/rules.hpp"
#include "ropekit/plan/attention.hpp"
#include "ropekit/plan/model_plans.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit {

/// What a reader does with a doubtful file: one with a key that is misspelt, misplaced,
/// contradicted or not obeyed, an unknown model type, or a bad scaling block.
enum class Policy {
  strict,   ///< An error that names the key, and how to go on.
  lenient,  ///< A warning, and the reading of transformers or llama.cpp, which may be wrong.
};

/// Options of every reader.
struct LoadOptions {
  Policy policy = Policy::strict;
  Numerics numerics = Numerics::exact;
  std::int64_t sequence_length = 0;  ///< As make_plan's `length`.

  /// These two replace the file's. Where sliding-window layers have a RoPE of their own, as in
  /// Gemma 3, those layers keep it.
  std::optional<Scaling> scaling{};
  std::optional<double> theta{};
  /// Replaces the family's, for weights whose Q and K rows were reordered.
  std::optional<Pairing> pairing{};

  /// Gets each warning of a checkpoint once in the life of the process, on the thread that loads
  /// it and with no lock held. If empty, warnings go to stderr.
  std::function<void(std::string_view)> on_warning{};
  /// Gives `on_warning` all warnings of this load, even those of an earlier one.
  bool repeat_warnings = false;

  /// Reads the text model as this known model type, or GGUF architecture, whatever the file names.
  std::string like{};
  /// Keys to read as absent, each by its whole path: "rope_scaling.attn_factor". The end of a path
  /// serves too, but only for a key that is refused as not obeyed.
  std::vector<std::string> ignore{};
};

/// All that a config or a GGUF file says about RoPE: the plans of the text model's layers, and
/// what goes with them.
struct Model : ModelPlans {
  /// A layer's heads, norms and scales. Errors: the layer is not one of the text model's; ropekit
  /// has not observed this family, or the file leaves them in doubt. The plans hold even then.
  ROPEKIT_INLINE Result<Attention> attention(int layer_number) const noexcept {
    ROPEKIT_TRY(layer(layer_number));
    if (layer_number < 0) {
      return detail::make_error(ErrorCode::unsupported,
                                "only the text model's layers have their attention described");
    }
    ROPEKIT_TRY(attentions);
    return attentions.value()[static_cast<std::size_t>(layer_number)];
  }

  /// The config's outermost one, or GGUF's architecture; cut short and made printable.
  std::string model_type{};
  /// Every warning of this load, also those that an earlier load gave. Only the lenient policy
  /// gives any.
  std::vector<std::string> warnings{};
  std::int64_t trained_length{};  ///< `max_position_embeddings`; 0 if the file has none.
  /// How prompts become positions, for the multimodal families that have a rule.
  std::optional<MultimodalRules> multimodal{};
  /// The rotation in the vision tower, if the config describes one that ropekit knows.
  std::optional<Spec> vision{};
  /// Set if the GGUF converter reorders this architecture's Q and K rows: the pairing before.
  std::optional<Pairing> source_pairing{};
  bool is_gguf = false;  ///< It was read from a GGUF file, which gives no vision tower.
  /// The heads of Q and of K in the whole model's usual layer; 0 where the file does not say.
  int query_heads{}, key_heads{};
  /// What `attention` gives for each layer, or why it gives none.
  Result<std::vector<Attention>> attentions =
      Error{ErrorCode::unsupported, "the attention of this model is not described"};
};

/// What RoPE needs of a GGUF file, for an engine that has parsed one. Keys have their whole names,
/// such as "llama.rope.freq_base". Give all that do not begin with "tokenizer.".
struct GgufMetadata {
  std::map<std::string, double> numbers{};  ///< Of any type; a flag is 0 or 1.
  std::map<std::string, std::vector<double>> arrays{};
  std::map<std::string, std::string> strings{};
  /// Those of "rope_freqs.weight", "rope_factors_short.weight" and "rope_factors_long.weight"
  /// that the file has.
  std::map<std::string, std::vector<float>> tensors{};
  /// The names of all tensors, in every part. You may leave it empty; then what only they settle is
  /// an error, such as whether GLM-4.5's layers have norms.
  std::set<std::string> tensor_names{};
};

}  // namespace ropekit
