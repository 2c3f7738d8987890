// RoPE in long double, from the formulas. It reads a Spec's numbers and none of the library's math.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ropekit/plan/make_plan.hpp"

namespace test {

using Position = std::array<std::int64_t, ropekit::max_axes>;

inline Position text_at(std::int64_t position) { return {position, position, position, position}; }

struct Reference {
  explicit Reference(const ropekit::Spec& spec, std::int64_t length = 0);

  std::size_t first_dim(std::size_t pair) const { return offset + (half ? pair : 2 * pair); }
  std::size_t second_dim(std::size_t pair) const {
    return first_dim(pair) + (half ? inv_freq.size() : 1);
  }
  std::vector<long double> rotate(std::vector<long double> head, const Position& position) const;
  // For each dim, the length of its pair, by which errors are measured: one dim can cancel to zero.
  std::vector<long double> pair_lengths(const std::vector<long double>& head) const;

  std::size_t offset;
  bool half;
  long double gain = 1;
  std::vector<long double> inv_freq;
  std::vector<std::size_t> axis;
};

std::vector<long double> rms_norm(std::vector<long double> head, const std::vector<float>& weight,
                                  float epsilon, bool plus_one);

}  // namespace test
