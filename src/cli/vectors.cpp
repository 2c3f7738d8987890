// `ropekit vectors`.
#include <algorithm>
#include <deque>
#include <random>
#include <set>

#include "commands.hpp"
#include "describe.hpp"
#include "inputs.hpp"
#include "layers.hpp"
#include "outputs.hpp"

namespace ropekit::cli {
namespace {

// Positions below `end` that show each known fault: the first few, odd ones where bfloat16 and
// float16 stop counting, both sides of `limit`, and a spread up to the last.
std::vector<std::int64_t> text_positions(std::int64_t end, std::int64_t limit) {
  std::set<std::int64_t> chosen{255,   256,       257,   2047,      2048,   2049,
                                65537, limit - 1, limit, limit + 1, end - 1};
  for (std::int64_t position = 0; position < end; position += 1 + position / 4) {
    chosen.insert(position);
  }
  return {chosen.begin(), chosen.lower_bound(end)};
}

// [axes, tokens]: that text, then for several axes a small grid, and cells so far apart that even
// the slowest pairs show their axis.
std::vector<double> choose_positions(int axes, std::int64_t end, std::int64_t limit) {
  std::vector<double> rows;
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    for (const std::int64_t position : text_positions(end, limit)) {
      rows.push_back(static_cast<double>(position));
    }
    for (std::int64_t cell = 0; axes > 1 && cell < 24; ++cell) {
      const std::int64_t within = axis == axes - 1   ? cell % 4
                                  : axis == axes - 2 ? cell / 4 % 3
                                                     : cell / 12;
      const std::int64_t position =
          cell < 16 ? 5 + within + 7 * axis : (cell + 3 * axis) % 8 * (end - 1) / 7;
      rows.push_back(static_cast<double>(position % end));
    }
  }
  return rows;
}

class Vectors {
 public:
  void add_positions(const std::string& name, const std::vector<double>& positions, int axes) {
    std::vector<std::int64_t>& ids = ids_.emplace_back();
    for (const double position : positions) ids.push_back(static_cast<std::int64_t>(position));
    std::vector<std::int64_t> shape{std::ssize(ids) / axes};
    if (axes > 1) shape.insert(shape.begin(), axes);
    tensors[name] = {"I64", shape, bytes_of(ids)};
  }

  // Every input is exact in float16 and bfloat16, and far from 0.
  void add_heads(const std::string& name, int heads, const Plan& plan,
                 const std::vector<double>& positions) {
    const std::size_t tokens = positions.size() / static_cast<std::size_t>(plan.axis_count);
    std::vector<float>& before = values_.emplace_back();
    std::vector<float>& after = values_.emplace_back();
    std::vector<double> head(static_cast<std::size_t>(plan.head_dim));
    const auto keep = [&](std::vector<float>& values) {
      for (const double x : head) values.push_back(static_cast<float>(x));
    };
    for (std::size_t token = 0; token < tokens; ++token) {
      for (int i = 0; i < heads; ++i) {
        for (double& x : head) {
          const auto bits = random_();
          x = static_cast<double>(16 + bits / 2 % 112) / (bits % 2 == 0 ? 64 : -64);
        }
        keep(before);
        rotate_in_double(plan, &positions[token], tokens, head.data());
        keep(after);
      }
    }
    const std::vector<std::int64_t> shape{static_cast<std::int64_t>(tokens), heads, plan.head_dim};
    tensors[name] = {"F32", shape, bytes_of(before)};
    tensors[name + "_rotated"] = {"F32", shape, bytes_of(after)};
  }

  std::map<std::string, Tensor> tensors;

 private:
  template <class T>
  static std::span<char> bytes_of(std::vector<T>& values) {
    return {reinterpret_cast<char*>(values.data()), values.size() * sizeof(T)};
  }

  std::mt19937 random_{1};  // the standard fixes its numbers
  std::deque<std::vector<float>> values_;
  std::deque<std::vector<std::int64_t>> ids_;
};

}  // namespace

Result<Output> run_vectors(const Model& model, const Arguments& arguments) {
  const int layer = layer_or_first(model, arguments);
  const Result<Plan> shortest = model.plan(layer, 0);
  ROPEKIT_TRY(shortest);
  if (shortest->rotary_dim == 0) {
    return bad_argument("{} rotates nothing, so it has no vectors", layer_title(layer));
  }
  // Within the trained length, as an engine's table is, unless the plan changes only after it.
  const int axes = shortest->axis_count;
  const std::int64_t limit = shortest->max_length;
  const std::int64_t trained = layer == vision_layer ? 0 : model.trained_length;
  std::int64_t end = trained > 0 ? trained : axes > 1 ? 1024 : 131072;
  if (end <= limit && limit < max_sequence_length) end = std::min(2 * limit, max_sequence_length);
  const std::int64_t served = model.spec(layer)->max_length;
  if (served != 0) end = std::min(end, served);
  const Result<Plan> plan = model.plan(layer, end);
  ROPEKIT_TRY(plan);

  Vectors vectors;
  const std::vector<double> positions = choose_positions(axes, end, limit);
  vectors.add_positions("positions", positions, axes);
  vectors.add_heads("q", 4, *plan, positions);
  vectors.add_heads("k", 2, *plan, positions);
  if (limit < end) {
    const std::vector<double> short_positions = choose_positions(axes, limit, limit);
    vectors.add_positions("positions_short", short_positions, axes);
    vectors.add_heads("q_short", 4, *shortest, short_positions);
  }
  ROPEKIT_TRY(write_made_tensors(arguments,
                                 {"positions", "q", "q_rotated", "k", "k_rotated",
                                  "positions_short", "q_short", "q_short_rotated"},
                                 vectors.tensors,
                                 {{"layer", layer_word(layer)},
                                  {"pairing", name_of(plan->pairing)},
                                  {"fingerprint", hex(fingerprint(*plan))}}));
  return Output{};
}

}  // namespace ropekit::cli
