// An engine as people write them, in float32 with the C library's functions, and the mistakes that
// they make. Its frequencies are the long double reference's.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "ropekit/diagnose.hpp"
#include "support/reference.hpp"

namespace test {

inline constexpr int float32 = 24, float16 = 11, bfloat16 = 8;  // bits of precision

inline float round_to(int bits, float x) {
  int exponent = 0;
  std::frexp(x, &exponent);
  if (bits == float16) exponent = std::max(exponent, -13);
  return std::ldexp(std::nearbyint(std::ldexp(x, bits - exponent)), exponent - bits);
}

struct Engine {
  ropekit::Spec spec;
  std::int64_t length = 0;
  int tensor_bits = float32, table_bits = float32;
  int position_bits = float32, frequency_bits = float32, angle_bits = float32;
  int passes = 1;
  int position_offset = 0;
  double position_scale = 1;
  int power_bits = float32;  // of each step towards the unscaled frequency
};

struct Run {
  std::vector<double> positions;  // [axes, tokens]
  std::size_t tokens, heads, head_dim;
  std::vector<float> before{}, after{};
  std::int64_t sequences = 1;

  ropekit::Dump dump() const {
    return {static_cast<std::int64_t>(tokens),
            static_cast<std::int64_t>(heads),
            static_cast<int>(head_dim),
            positions,
            [this](std::int64_t token, std::int64_t head, float* x, float* y) {
              const std::size_t at =
                  (static_cast<std::size_t>(token) * heads + static_cast<std::size_t>(head)) *
                  head_dim;
              std::copy_n(&before[at], head_dim, x);
              std::copy_n(&after[at], head_dim, y);
            },
            sequences};
  }
};

// As GPT-J does it in 16 bits. The scheme's ratio then scales the result in float32.
inline float frequency_of(const Engine& engine, const Reference& plan, std::size_t pair) {
  if (engine.power_bits == float32) return static_cast<float>(plan.inv_freq[pair]);
  const auto held = [&](long double x) {
    return round_to(engine.power_bits, static_cast<float>(x));
  };
  const long double exponent = static_cast<long double>(pair) / plan.inv_freq.size();
  const float power = held(std::pow(held(engine.spec.theta), held(exponent)));
  return static_cast<float>(held(1 / power) * plan.inv_freq[pair] *
                            std::pow(engine.spec.theta, exponent));
}

inline Run run(const Engine& engine, const std::vector<double>& positions, std::size_t axes,
               std::size_t heads = 2) {
  Run r{positions, positions.size() / axes, heads, static_cast<std::size_t>(engine.spec.head_dim)};
  const auto stored = [&](float x) { return round_to(engine.tensor_bits, x); };
  std::mt19937 random(7);
  r.before.resize(r.tokens * heads * r.head_dim);
  for (float& x : r.before) x = stored(std::normal_distribution<float>()(random));
  r.after = r.before;
  const Reference plan(engine.spec, engine.length);
  for (std::size_t token = 0; token < r.tokens; ++token) {
    for (std::size_t pair = 0; pair < plan.inv_freq.size(); ++pair) {
      const double at = positions[(axes == 1 ? 0 : plan.axis[pair]) * r.tokens + token];
      const float angle = round_to(
          engine.angle_bits,
          round_to(engine.position_bits,
                   static_cast<float>((at + engine.position_offset) * engine.position_scale)) *
              round_to(engine.frequency_bits, frequency_of(engine, plan, pair)));
      const auto gain = static_cast<float>(plan.gain);
      const float cos = round_to(engine.table_bits, gain * std::cos(angle));
      const float sin = round_to(engine.table_bits, gain * std::sin(angle));
      for (std::size_t i = 0; i < heads * static_cast<std::size_t>(engine.passes); ++i) {
        float* const head = &r.after[(token * heads + i % heads) * r.head_dim];
        const float x = head[plan.first_dim(pair)];
        const float y = head[plan.second_dim(pair)];
        head[plan.first_dim(pair)] = stored(stored(x * cos) - stored(y * sin));
        head[plan.second_dim(pair)] = stored(stored(x * sin) + stored(y * cos));
      }
    }
  }
  return r;
}

// Moves the output of each dim to `place(dim)`.
inline Run permuted(Run r, const std::function<std::size_t(std::size_t)>& place) {
  const std::vector<float> after = r.after;
  for (std::size_t i = 0; i < after.size(); ++i) {
    r.after[i - i % r.head_dim + place(i % r.head_dim)] = after[i];
  }
  return r;
}

// Takes the outputs of `other` in the tokens and heads that are chosen.
inline Run mixed(Run r, const Run& other,
                 const std::function<bool(std::size_t token, std::size_t head)>& is_chosen) {
  for (std::size_t i = 0; i < r.after.size(); ++i) {
    if (is_chosen(i / r.head_dim / r.heads, i / r.head_dim % r.heads)) r.after[i] = other.after[i];
  }
  return r;
}

}  // namespace test
