#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/plan/plan.hpp"
#include "ropekit/plan/scaling.hpp"

namespace ropekit {

/// What a file leads to that is in doubt: one with a key that is misspelt, misplaced, contradicted
/// or not obeyed, an unknown model type, or a bad scaling block.
enum class Policy {
  strict,   ///< An error that names the key and the way on.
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
  /// Gives the sink all warnings of this load, whoever has had them before.
  bool repeat_warnings = false;

  /// Reads the text model as this known model type, or GGUF architecture, whatever the file names.
  std::string like{};
  /// Keys to read as absent, each by its whole path: "rope_scaling.attn_factor". The end of a path
  /// serves too, but only for a key that is refused as not obeyed.
  std::vector<std::string> ignore{};
};

}  // namespace ropekit
