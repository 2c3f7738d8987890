// Built with several sets of flags: each plan has the same bytes at run time as at compile time,
// and a bad number is still refused. The widths also hold constant evaluation to its step limits.
#include <cstdio>
#include <cstring>
#include <utility>

#include "support/specs.hpp"

namespace {

using namespace ropekit;

template <int Case>
constexpr Spec spec_of() {
  const int width = Case % 4 == 3 ? 512 : 80;
  Spec spec = test::scaled(width, Case / 4);
  spec.theta = 5e5;
  spec.axes = test::axis_layout(Case % test::axis_layout_count, width / 2);
  spec.numerics = (Case + Case / 4) % 2 == 0 ? Numerics::exact : Numerics::transformers;
  return spec;
}

template <class T>
T hidden(T value) {
  asm volatile("" : : "r"(&value) : "memory");
  return value;
}

template <int Case>
int differs() {
  static constexpr Spec spec = spec_of<Case>();
  static constexpr Plan early = make_plan(spec, test::long_length).value();
  const Plan late = make_plan(hidden(spec), hidden(test::long_length)).value();
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): bits are the point
  if (std::memcmp(&early, &late, sizeof(Plan)) == 0) return 0;
  std::printf("case %d (%s) differs\n", Case, test::scheme_names[Case / 4]);
  return 1;
}

template <int... Schemes>
int differences(std::integer_sequence<int, Schemes...> /*schemes*/) {
  return ((differs<4 * Schemes>() + differs<4 * Schemes + 3>()) + ...);
}

}  // namespace

int main() {
  int failures = differences(std::make_integer_sequence<int, test::scheme_count>());
  for (const std::uint64_t bits : {0x7ff8000000000000ULL, 0x7ff0000000000000ULL}) {
    Spec spec = test::plain(8);
    std::memcpy(&spec.theta, &bits, sizeof bits);
    if (make_plan(hidden(spec))) {
      std::puts("a theta that is not finite was accepted");
      ++failures;
    }
  }
  return failures == 0 ? 0 : 1;
}
