// Any sizes, strides, positions and slots go through the validation. Calls whose views lie in the
// arena also run, and must then write each element at most once, or nothing if they are refused.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <vector>

#include "ropekit/kernels/apply.hpp"

namespace {

using namespace ropekit;
constexpr std::int64_t arena_size = 1024;

std::int64_t number(FuzzedDataProvider& input, std::int64_t low, std::int64_t high) {
  return input.ConsumeIntegralInRange(0, 15) == 15 ? input.ConsumeIntegral<std::int64_t>()
                                                   : input.ConsumeIntegralInRange(low, high);
}

std::vector<std::int64_t> list(FuzzedDataProvider& input) {
  std::vector<std::int64_t> values(input.ConsumeIntegralInRange<std::size_t>(0, 18));
  for (std::int64_t& value : values) value = number(input, -1, 9);
  return values;
}

// Counts each use of an element; false if the view is large or leaves the arena.
bool mark(const View<float>& view, const float* arena, std::array<int, arena_size>& uses) {
  const Layout& l = view.layout;
  for (const std::int64_t size : {l.batch, l.tokens, l.heads, l.head_dim}) {
    if (size < 0 || size > 8) return false;
  }
  for (std::int64_t i = 0; i < l.batch * l.tokens * l.heads * l.head_dim; ++i) {
    const std::int64_t row = i / l.head_dim;
    __extension__ using Huge = __int128;
    const Huge at = (view.data - arena) + Huge{row / l.heads / l.tokens} * l.batch_stride +
                    Huge{row / l.heads % l.tokens} * l.token_stride +
                    Huge{row % l.heads} * l.head_stride + i % l.head_dim;
    if (at < 0 || at >= arena_size) return false;
    ++uses.at(static_cast<std::size_t>(at));
  }
  return true;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static constexpr Plan mrope = make_plan({4, 1e4, Pairing::half, {}, Sectioned{1, 1, 0}}).value();
  FuzzedDataProvider input(data, size);
  const Plan& plan = input.ConsumeBool() ? no_rope : mrope;
  std::vector<float> arena(arena_size, 1);
  const auto view = [&] {
    return View<float>{
        arena.data() + input.ConsumeIntegralInRange<std::int64_t>(0, arena_size - 1),
        {number(input, 0, 3), number(input, 0, 3), number(input, 0, 3), number(input, 4, 4),
         number(input, -99, 99), number(input, -40, 40), number(input, -12, 12)}};
  };
  const View<float> q = view();
  const View<float> k = view();
  const View<float> out = view();
  const auto first = list(input);
  const auto second = list(input);
  const auto slots = list(input);
  const std::int64_t a = number(input, 0, 3);
  const std::int64_t b = number(input, -1, 9);
  const Positions positions = input.PickValueInArray(
      {Positions::start(a), Positions::axes(first, input.ConsumeIntegralInRange(-1, 5), a, b),
       Positions::offsets(first), Positions::left_padded(first, a),
       Positions::packed(first, second)});
  const auto keys = input.ConsumeBool() ? into(k, out, slots) : into(k, out);

  detail::PlanAngles angles(plan, positions.rule());
  const bool valid{
      detail::check_tasks(detail::operand_of(q).task, &keys.task, detail::window_of(plan), angles)};
  std::array<int, arena_size> reads{};
  std::array<int, arena_size> writes{};
  if (!mark(q, arena.data(), writes) || !mark(out, arena.data(), writes) ||
      !mark(k, arena.data(), reads)) {
    return 0;
  }
  if (bool{apply(plan, positions, q, keys)} != valid) __builtin_trap();
  for (std::size_t i = 0; i < arena.size(); ++i) {
    if (valid && writes.at(i) > 1) __builtin_trap();
    if ((!valid || writes.at(i) == 0) && arena[i] != 1) __builtin_trap();
  }
  return 0;
}
