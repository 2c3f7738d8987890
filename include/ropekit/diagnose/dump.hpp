// What `diagnose` takes and gives, and how it reads a Dump: the checks of its shape, a survey of
// its values, and a sample of its heads.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ropekit/core/math.hpp"
#include "ropekit/diagnose/diff.hpp"

namespace ropekit {

/// Q or K, before and after an engine's RoPE, in any layout and type. It borrows its positions.
struct Dump {
  std::int64_t tokens{}, heads{};
  int head_dim{};  ///< The plan's, or its rotary_dim for the rotary part of a head alone.
  std::span<const double> positions{};  ///< [axes, tokens], with one row for text.
  /// Writes the `head_dim` values of one head, from before and from after the rotation.
  std::function<void(std::int64_t token, std::int64_t head, float* before, float* after)> read{};
  std::int64_t sequences = 1;  ///< The tokens are this many equal runs, one after another.
  std::string name{};          ///< Its errors begin with this, unless it is empty.
};

/// One mistake of an engine; docs/finding-a-bug.md explains the kinds.
struct Fault {
  enum class Kind {
    unrotated,
    twice,
    direction,
    pairing,
    window,
    axes,
    layer,
    theta,
    scaling,
    gain,
    position_offset,
    precision,
    unknown
  } kind{};
  std::string message{};  ///< What the engine did, with its numbers.
  std::string cure{};     ///< Where to look.
};

/// The enumerator's name, such as "position_offset".
inline const char* name_of(Fault::Kind kind) {
  constexpr const char* names[] = {
      "unrotated", "twice",   "direction", "pairing",         "window",    "axes",   "layer",
      "theta",     "scaling", "gain",      "position_offset", "precision", "unknown"};
  return names[static_cast<int>(kind)];
}

/// What a Dump shows.
struct Diagnosis {
  std::vector<Fault> faults{};            ///< The simplest explanation; empty for a right engine.
  std::vector<Difference> differences{};  ///< The rotation that was measured, against the model's.
  std::vector<std::string> notes{};       ///< What rounding costs, and what this dump cannot show.
  /// Each pair's measured radians per position; unset where the dump is too short or too coarse.
  std::vector<std::optional<double>> inv_freq{};
  /// False if there is no fault, but this dump could not have shown a missing rotation, a missing
  /// scaling, wrong axes, or that Q and K are permuted alike. The notes then say what it lacks.
  bool is_conclusive = true;
};

namespace detail::diagnosis {

// docs/finding-a-bug.md derives these tolerances.
struct FloatFormat {
  const char* name;
  int bits;          // The bits of precision.
  double subnormal;  // The spacing of its smallest numbers.

  double unit() const { return power_of_two(-bits); }
  // How far a right engine's pair may be from the true one: a share of its length, plus a floor.
  double tolerance() const { return 4 * unit(); }
  double floor() const { return 4 * subnormal; }
  bool is_unchanged(double before, double after) const {
    return abs(after - before) <= tolerance() * abs(before) + floor();
  }

  double round(double x) const {
    const auto power = as<double>(as<std::uint64_t>(x) & 0x7ff0'0000'0000'0000);
    const double step = max(2 * power * unit(), subnormal);
    return std::nearbyint(x / step) * step;
  }
};

// The finest is first. float32 gets 3 bits less than it has, for a library's sine and cosine.
inline constexpr FloatFormat formats[] = {
    {"float32", 21, 1e-37}, {"float16", 11, 0x1p-24}, {"bfloat16", 8, 1e-37}};
inline constexpr const FloatFormat* float16 = &formats[1];
inline constexpr const FloatFormat* bfloat16 = &formats[2];

// An engine's table may be coarser than its tensors.
inline std::span<const FloatFormat> formats_from(const FloatFormat* finest) {
  return {finest, std::end(formats)};
}

// A token's position on each axis, and last what it would be if the tokens were merely counted.
using Coordinates = std::array<double, max_axes + 1>;
inline constexpr int counting_axis = max_axes;

inline bool is_text(const Coordinates& token) {
  return std::count(token.begin(), token.begin() + max_axes, token[0]) == max_axes;
}

// The index of one value in a Dump.
struct Element {
  std::int64_t token, head;
  int dim;
};

struct Head {
  std::vector<float> before, after;

  explicit Head(const Dump& dump)
      : before(static_cast<std::size_t>(dump.head_dim)), after(before) {}
  void read(const Dump& dump, std::int64_t token, std::int64_t head) {
    dump.read(token, head, before.data(), after.data());
  }
};

inline std::size_t axes_of(const Dump& dump) {
  return dump.positions.size() / static_cast<std::size_t>(dump.tokens);
}

// On the first axis.
inline double position_of(const Dump& dump, std::int64_t token) {
  return dump.positions[static_cast<std::size_t>(token)];
}

inline Coordinates coordinates_of(const Dump& dump, std::int64_t token) {
  Coordinates at{};
  for (std::size_t axis = 0; axis < max_axes; ++axis) {
    const std::size_t row = axis < axes_of(dump) ? axis : 0;
    at[axis] = dump.positions[row * static_cast<std::size_t>(dump.tokens) +
                              static_cast<std::size_t>(token)];
  }
  const std::int64_t count = token % (dump.tokens / dump.sequences);
  at[counting_axis] = position_of(dump, token - count) + static_cast<double>(count);
  return at;
}

inline std::string element_text(const Dump& dump, const Element& element) {
  return message("token {} (position {}), head {}, dim {}", element.token,
                 position_of(dump, element.token), element.head, element.dim);
}

// Checks the shape and the positions, and returns the largest position plus one.
inline Result<std::int64_t> check_dump(const Dump& dump, const Plan& plan) {
  if (dump.tokens < 1 || dump.heads < 1 || dump.head_dim < 1 || !dump.read) {
    return argument_error("it is empty: {} tokens of {} heads of {}", dump.tokens, dump.heads,
                          dump.head_dim);
  }
  if (dump.sequences < 1 || dump.tokens % dump.sequences != 0) {
    return argument_error("its {} tokens are not {} sequences of equal length", dump.tokens,
                          dump.sequences);
  }
  const bool rotates = plan.rotary_dim > 0;
  if (dump.head_dim > max_head_dim ||
      (rotates && dump.head_dim != plan.head_dim && dump.head_dim != plan.rotary_dim)) {
    return argument_error("its heads have {} dims; the model's have {}", dump.head_dim,
                          plan.head_dim);
  }
  const auto axes = static_cast<std::int64_t>(axes_of(dump));
  if (axes * dump.tokens != std::ssize(dump.positions) || axes < 1 || axes > max_axes ||
      (rotates && axes != 1 && axes < plan.axis_count)) {
    return argument_error("it has {} positions for {} tokens; the model takes {} for each",
                          dump.positions.size(), dump.tokens, plan.axis_count);
  }
  std::int64_t length = 1;
  for (const double position : dump.positions) {
    if (!is_within(position, -max_position, max_position)) {
      return argument_error("position {} is outside {} to {}", position, -max_position,
                            max_position);
    }
    length = max(length, static_cast<std::int64_t>(position) + 1);
  }
  return length;
}

struct Survey {
  // The coarsest that holds every result. NumPy has no bfloat16, so dumps often say float32.
  const FloatFormat* format = formats;
  bool has_input = false;
  std::optional<Element> bad_input{}, bad_result{};  // The first NaN or infinity in each.
};

inline Survey survey(const Dump& dump) {
  const auto first_not_finite = [](const std::vector<float>& values) {
    return static_cast<int>(std::find_if_not(values.begin(), values.end(), is_finite) -
                            values.begin());
  };
  Survey found;
  std::uint32_t result_bits = 0;
  Head head(dump);
  for (std::int64_t i = 0; i < dump.tokens * dump.heads && !found.bad_input; ++i) {
    const std::int64_t token = i / dump.heads;
    head.read(dump, token, i % dump.heads);
    std::uint32_t largest_input = 0;
    std::uint32_t largest_result = 0;
    for (std::size_t dim = 0; dim < head.before.size(); ++dim) {
      largest_input = max(largest_input, as<std::uint32_t>(head.before[dim]) & ~sign_bit);
      largest_result = max(largest_result, as<std::uint32_t>(head.after[dim]) & ~sign_bit);
      result_bits |= as<std::uint32_t>(head.after[dim]);
    }
    found.has_input = found.has_input || largest_input != 0;
    if (largest_input >= infinity_bits) {
      found.bad_input = {token, i % dump.heads, first_not_finite(head.before)};
    } else if (largest_result >= infinity_bits && !found.bad_result) {
      found.bad_result = {token, i % dump.heads, first_not_finite(head.after)};
    }
  }
  if ((result_bits & 0x1fff) == 0) found.format = float16;
  if ((result_bits & 0xffff) == 0) found.format = bfloat16;
  return found;
}

struct Sample {
  std::vector<Coordinates> tokens{};
  std::vector<std::vector<Head>> heads{};  // The same few heads of each token.
};

// The smallest positions fix an angle's multiple of 2 pi, and the largest give its precision.
inline std::set<std::int64_t> choose_tokens(const Dump& dump) {
  std::vector<std::int64_t> order(static_cast<std::size_t>(dump.tokens));
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
    return abs(position_of(dump, a)) < abs(position_of(dump, b));
  });
  std::set<std::int64_t> chosen{order.back()};
  for (std::size_t rank = 0; rank < order.size(); rank += 1 + rank / 4) chosen.insert(order[rank]);
  const auto spread = [&](const std::vector<std::int64_t>& tokens) {
    for (std::size_t i = 0; i < tokens.size(); i += 1 + tokens.size() / 24) {
      chosen.insert(tokens[i]);
    }
  };
  spread(order);
  std::erase_if(order, [&](std::int64_t token) { return is_text(coordinates_of(dump, token)); });
  spread(order);  // These are the tokens of images.
  return chosen;
}

// The sample includes the `misfits`, where earlier guesses failed.
inline Sample take_sample(const Dump& dump, const std::vector<Element>& misfits) {
  std::set<std::int64_t> tokens = choose_tokens(dump);
  std::set<std::int64_t> heads{0, dump.heads / 2, dump.heads - 1};
  for (const Element& element : misfits) {
    tokens.insert(element.token);
    heads.insert(element.head);
  }
  Sample sample;
  for (const std::int64_t token : tokens) {
    sample.tokens.push_back(coordinates_of(dump, token));
    std::vector<Head>& own = sample.heads.emplace_back();
    for (const std::int64_t head : heads) own.emplace_back(dump).read(dump, token, head);
  }
  return sample;
}

}  // namespace detail::diagnosis
}  // namespace ropekit
