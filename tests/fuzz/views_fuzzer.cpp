// Any sizes, strides, windows, positions, slots and scales go through the checks. Calls whose views
// lie in the arena also run, and must then write each byte at most once, or nothing if refused.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <vector>

#include "ropekit/ropekit.hpp"

namespace {

using namespace ropekit;
constexpr std::int64_t arena_size = 1024;
using Uses = std::array<int, 4 * arena_size>;

std::int64_t number(FuzzedDataProvider& input, std::int64_t low, std::int64_t high) {
  return input.ConsumeIntegralInRange(0, 15) == 15 ? input.ConsumeIntegral<std::int64_t>()
                                                   : input.ConsumeIntegralInRange(low, high);
}

std::vector<std::int64_t> list(FuzzedDataProvider& input) {
  std::vector<std::int64_t> values(input.ConsumeIntegralInRange<std::size_t>(0, 18));
  for (std::int64_t& value : values) value = number(input, -1, 9);
  return values;
}

Attention layer_from(FuzzedDataProvider& input) {
  return {.kind = LayerKind::full,
          .query_heads = static_cast<int>(number(input, 1, 3)),
          .head_dim = static_cast<int>(number(input, 4, 4)),
          .query_norm = {.kind = input.PickValueInArray({Norm::Kind::none, Norm::Kind::rms}),
                         .epsilon = 1,
                         .weights = static_cast<Norm::Weights>(number(input, 0, 2)),
                         .whole_projection = input.ConsumeBool(),
                         .after_rotation = input.ConsumeBool()},
          .query_scale = {input.PickValueInArray({0.0, 0.1}), number(input, 1, 3),
                          number(input, 0, 1)}};
}

// Counts each use of a byte; false if the view is large or leaves the arena.
template <class T>
bool mark(const View<T>& view, const float* arena, Uses& uses) {
  constexpr int size_of = sizeof(T);
  const Layout& l = view.layout;
  for (const std::int64_t size : {l.batch, l.tokens, l.heads, l.head_dim}) {
    if (size < 0 || size > 8) return false;
  }
  for (std::int64_t i = 0; i < l.batch * l.tokens * l.heads * l.head_dim; ++i) {
    const std::int64_t row = i / l.head_dim;
    __extension__ using Huge = __int128;
    const Huge at = (view.data - reinterpret_cast<const T*>(arena)) +
                    Huge{row / l.heads / l.tokens} * l.batch_stride +
                    Huge{row / l.heads % l.tokens} * l.token_stride +
                    Huge{row % l.heads} * l.head_stride + i % l.head_dim;
    if (at < 0 || at * size_of >= std::ssize(uses)) return false;
    for (int byte = 0; byte < size_of; ++byte)
      ++uses.at(static_cast<std::size_t>(at * size_of + byte));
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
  const View<float> v = view();
  const View<float> bytes = view();
  const View<std::int8_t> codes{reinterpret_cast<std::int8_t*>(bytes.data), bytes.layout};
  View<float> scales = view();
  scales.layout.head_dim = number(input, 1, 1);
  const auto first = list(input);
  const auto second = list(input);
  const auto slots = list(input);
  const std::int64_t a = number(input, 0, 3);
  const std::int64_t b = number(input, -1, 9);
  const Positions positions = input.PickValueInArray(
      {Positions::start(a), Positions::axes(first, input.ConsumeIntegralInRange(-1, 5), a, b),
       Positions::offsets(first), Positions::left_padded(first, a),
       Positions::packed(first, second)});
  const auto key = windowed(k, static_cast<int>(number(input, 0, 0)));
  const auto keys = input.ConsumeBool() ? into(key, out, slots) : into(key, out);
  const auto values = into(unrotated(v), scaled(codes, scales), slots);
  const Plan plans[] = {plan, plan};
  const auto indices = list(input);
  const Angles angles =
      input.ConsumeBool() ? Angles(plans, indices, positions) : Angles(plan, positions);
  const bool wants_values = input.ConsumeBool();
  const bool is_in_layer = input.ConsumeBool();
  // The call in a layer takes no V, so V's views must not count among what it writes.
  const bool has_values = wants_values && !is_in_layer;
  const std::vector<float> weights(4 * input.ConsumeIntegralInRange<std::size_t>(0, 3), 2);
  const Attention layer = layer_from(input);
  const auto query = as_query(q, layer, weights);

  Uses reads{};
  Uses writes{};
  const float* const base = arena.data();
  const bool is_inside = mark(q, base, writes) && mark(out, base, writes) && mark(k, base, reads) &&
                         (!has_values || (mark(v, base, reads) && mark(codes, base, writes) &&
                                          mark(scales, base, writes)));
  // With a plan for each sequence the check visits every token, of which there may be 2^50.
  if (!is_inside && detail::source_of(angles).plan_count > 1) return 0;
  // So does the check of Q's scale.
  const auto call = is_in_layer && is_inside ? prepare(angles, query, keys)
                    : has_values             ? prepare(angles, q, keys, values)
                                             : prepare(angles, q, keys);
  if (!is_inside) return 0;
  if (call) call->run().value();
  const std::vector<float> before(arena_size, 1);
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const bool changed =
        reinterpret_cast<const char*>(base)[i] != reinterpret_cast<const char*>(before.data())[i];
    if (call && writes.at(i) > 1) __builtin_trap();
    if ((!call || writes.at(i) == 0) && changed) __builtin_trap();
  }
  // Only this form has the short cut for one token, which must take nothing that prepare refuses.
  if (bool{apply(plan, positions, q, k)} != bool{prepare({plan, positions}, q, k)})
    __builtin_trap();
  if (bool{apply(plan, positions, query)} != bool{prepare({plan, positions}, query)})
    __builtin_trap();
  return 0;
}
