#include "agreement.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "ropekit/cpu/simd/memory.hpp"

namespace bench {

using ropekit::DType;

namespace {

double from_e4m3(std::uint8_t bits) {
  if ((bits & 0x7f) == 0x7f) return NAN;
  const int exponent = bits >> 3 & 0xf;
  const int significand = (bits & 7) + (exponent == 0 ? 0 : 8);
  return std::ldexp((bits & 0x80) == 0 ? significand : -significand, std::max(exponent, 1) - 10);
}

}  // namespace

double element(const void* data, DType dtype, std::int64_t index) {
  using ropekit::detail::load;
  if (dtype == DType::f32) return static_cast<const float*>(data)[index];
  if (dtype == DType::f16) return load<DType::f16>(data, index, 1).get(0);
  if (dtype == DType::bf16) return load<DType::bf16>(data, index, 1).get(0);
  return from_e4m3(static_cast<const std::uint8_t*>(data)[index]);
}

std::vector<double> values_of(const void* data, DType dtype, std::int64_t count) {
  std::vector<double> values(static_cast<std::size_t>(count));
  std::int64_t index = 0;
  for (double& value : values) value = element(data, dtype, index++);
  return values;
}

bool matches_ropekit(const std::string& name, const std::vector<double>& theirs,
                     const std::vector<double>& ours, Tolerance tolerance) {
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const double limit = tolerance.absolute + tolerance.relative * std::abs(ours[i]);
    if (!(std::abs(theirs.at(i) - ours[i]) <= limit)) {
      std::fprintf(stderr, "error: %s gives %g at element %zu, where ropekit gives %g\n",
                   name.c_str(), theirs[i], i, ours[i]);
      return false;
    }
  }
  return true;
}

}  // namespace bench
