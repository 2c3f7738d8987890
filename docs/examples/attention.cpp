// usage: attention MODEL. The program of docs/guide.md.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <ropekit/readers.hpp>
#include <ropekit/ropekit.hpp>
#include <vector>

namespace {

constexpr std::int64_t q_heads = 4;
constexpr std::int64_t kv_heads = 2;
constexpr std::int64_t cache_tokens = 64;

using Floats = std::vector<float>;

struct Layer {
  ropekit::Plan plan;
  std::int64_t head_dim;
  Floats keys = Floats(static_cast<std::size_t>(cache_tokens * kv_heads * head_dim));
  Floats values = keys;

  // `qkv` holds the projection of `tokens` tokens, the first of which is at `position`.
  ropekit::Status rotate_and_cache(float* qkv, std::int64_t position, std::int64_t tokens) {
    const std::int64_t row = (q_heads + 2 * kv_heads) * head_dim;
    const auto q = ropekit::thd(qkv, tokens, q_heads, head_dim, row);
    const auto k = ropekit::thd(q.data + q_heads * head_dim, tokens, kv_heads, head_dim, row);
    const auto v = ropekit::thd(k.data + kv_heads * head_dim, tokens, kv_heads, head_dim, row);

    const auto key_cache = ropekit::thd(keys.data(), cache_tokens, kv_heads, head_dim);
    const auto value_cache = ropekit::thd(values.data(), cache_tokens, kv_heads, head_dim);
    std::vector<std::int64_t> slots(static_cast<std::size_t>(tokens));
    std::iota(slots.begin(), slots.end(), position);
    return ropekit::apply(plan, ropekit::Positions::start(position), q, into(k, key_cache, slots),
                          into(unrotated(v), value_cache, slots));
  }

  // The attention weights of one rotated query head over the first `length` cached tokens.
  std::vector<double> weights(const float* query, std::int64_t kv_head, std::int64_t length) const {
    const double scale = plan.softmax_multiplier / std::sqrt(static_cast<double>(head_dim));
    std::vector<double> scores;
    for (std::int64_t t = 0; t < length; ++t) {
      const float* key = keys.data() + (t * kv_heads + kv_head) * head_dim;
      scores.push_back(scale * std::inner_product(query, query + head_dim, key, 0.0));
    }
    const double largest = *std::max_element(scores.begin(), scores.end());
    double sum = 0;
    for (double& score : scores) sum += score = std::exp(score - largest);
    for (double& score : scores) score /= sum;
    return scores;
  }
};

ropekit::Status run(const char* checkpoint) {
  const auto model = ropekit::readers::load_model(checkpoint);
  ROPEKIT_TRY(model);

  const auto plan = model->plan(/*layer_number=*/0, /*length=*/cache_tokens);
  ROPEKIT_TRY(plan);
  Layer layer{*plan, /*head_dim=*/128};

  // In place of a projection: every token's first head of Q and of K is (8, 0, 0, ...).
  const auto project = [&](std::int64_t tokens) {
    const auto row = static_cast<std::size_t>((q_heads + 2 * kv_heads) * layer.head_dim);
    Floats qkv(static_cast<std::size_t>(tokens) * row);
    for (std::size_t at = 0; at < qkv.size(); at += row) {
      qkv[at] = qkv[at + static_cast<std::size_t>(q_heads * layer.head_dim)] = 8;
    }
    return qkv;
  };

  Floats prompt = project(7);
  ROPEKIT_TRY(layer.rotate_and_cache(prompt.data(), /*position=*/0, /*tokens=*/7));
  Floats next = project(1);
  ROPEKIT_TRY(layer.rotate_and_cache(next.data(), /*position=*/7, /*tokens=*/1));

  // That dim turns one radian a token, so these are the softmax of 64 cos(7 - t) / sqrt(128).
  for (const double weight : layer.weights(next.data(), 0, 8)) std::printf("%.3f ", weight);
  std::puts("");
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const ropekit::Status status = run(argv[1]);
  if (!status) std::fprintf(stderr, "%s\n", status.error().message);
  return status ? 0 : 1;
}
