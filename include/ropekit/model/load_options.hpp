#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "ropekit/plan/plan.hpp"
#include "ropekit/plan/scaling.hpp"

namespace ropekit {

/// What a malformed or unsupported scaling block leads to. Any other fault is an error under both.
enum class Policy {
  strict,   ///< An error.
  lenient,  ///< Unscaled RoPE and a warning.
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
};

}  // namespace ropekit
