// usage: attention MODEL. The program of docs/guide.md. It knows nothing of any one model.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <ropekit/readers.hpp>
#include <ropekit/ropekit.hpp>
#include <vector>

namespace {

constexpr std::int64_t cache_tokens = 64;

using Floats = std::vector<float>;

Floats floats(std::int64_t count, float value = 0) {
  Floats all(static_cast<std::size_t>(count), value);
  return all;
}

// In place of the checkpoint's weights of a norm, which are empty if it has none.
Floats norm_weights(const ropekit::Norm& norm, int heads, int head_dim) {
  if (norm.weights == ropekit::Norm::Weights::none) return {};
  return floats(norm.weights == ropekit::Norm::Weights::per_head ? heads * head_dim : head_dim, 1);
}

struct Layer {
  const ropekit::Model& model;
  int number;
  ropekit::Attention attention;
  ropekit::Plan plan{};

  std::int64_t q_heads = attention.query_heads;
  std::int64_t kv_heads = attention.key_heads;
  std::int64_t head_dim = attention.head_dim;
  std::int64_t row = (q_heads + 2 * kv_heads) * head_dim;
  Floats q_weights = norm_weights(attention.query_norm, attention.query_heads, attention.head_dim);
  Floats k_weights = norm_weights(attention.key_norm, attention.key_heads, attention.head_dim);
  Floats keys = floats(cache_tokens * kv_heads * head_dim);
  Floats values = keys;

  // `qkv` holds the projection of `tokens` tokens, the first of which is at `position`.
  ropekit::Status step(float* qkv, std::int64_t position, std::int64_t tokens) {
    const std::int64_t length = position + tokens;
    if (position == 0 || length > plan.max_length) {
      const auto for_length = model.plan(number, length);
      ROPEKIT_TRY(for_length);
      plan = *for_length;
    }

    const auto q = ropekit::thd(qkv, tokens, q_heads, head_dim, row);
    const auto k = ropekit::thd(q.data + q_heads * head_dim, tokens, kv_heads, head_dim, row);
    const auto v = ropekit::thd(k.data + kv_heads * head_dim, tokens, kv_heads, head_dim, row);

    const auto key_cache = ropekit::thd(keys.data(), cache_tokens, kv_heads, head_dim);
    const auto value_cache = ropekit::thd(values.data(), cache_tokens, kv_heads, head_dim);
    std::vector<std::int64_t> slots(static_cast<std::size_t>(tokens));
    std::iota(slots.begin(), slots.end(), position);
    return ropekit::apply(plan, ropekit::Positions::start(position),
                          as_query(q, attention, q_weights),
                          into(as_key(k, attention, k_weights), key_cache, slots),
                          into(unrotated(v), value_cache, slots));
  }

  // The attention weights of the first head of the query at `position`.
  std::vector<double> attend(const float* query, std::int64_t position) const {
    std::int64_t first = 0;
    if (attention.kind == ropekit::LayerKind::sliding) {
      first = attention.is_chunked ? position - position % attention.window
                                   : std::max<std::int64_t>(position + 1 - attention.window, 0);
    }
    std::vector<double> scores;
    for (std::int64_t t = first; t <= position; ++t) {
      const float* key = keys.data() + t * kv_heads * head_dim;
      double score = attention.softmax_scale * std::inner_product(key, key + head_dim, query, 0.0);
      if (attention.softcap != 0) score = attention.softcap * std::tanh(score / attention.softcap);
      scores.push_back(score);
    }
    const double largest = *std::max_element(scores.begin(), scores.end());
    double sum = 0;
    for (double& score : scores) sum += score = std::exp(score - largest);
    for (double& score : scores) score /= sum;
    return scores;
  }
};

ropekit::Status run_layer(Layer layer) {
  // In place of a projection: every token's first head of Q and of K is (8, 0, 0, ...).
  const auto project = [&](std::int64_t tokens) {
    Floats qkv = floats(tokens * layer.row);
    for (std::int64_t t = 0; t < tokens; ++t) {
      float* const q = qkv.data() + t * layer.row;
      q[0] = q[layer.q_heads * layer.head_dim] = 8;
    }
    return qkv;
  };

  Floats prompt = project(7);
  ROPEKIT_TRY(layer.step(prompt.data(), /*position=*/0, /*tokens=*/7));
  Floats next = project(1);
  ROPEKIT_TRY(layer.step(next.data(), /*position=*/7, /*tokens=*/1));

  // In Llama that dim turns one radian a token: these are the softmax of 64 cos(7 - t) / sqrt(128).
  std::printf("layer %d:", layer.number);
  for (const double weight : layer.attend(next.data(), 7)) std::printf(" %.3f", weight);
  std::puts("");
  return {};
}

ropekit::Status run(const char* checkpoint) {
  const auto model = ropekit::readers::load_model(checkpoint);
  ROPEKIT_TRY(model);

  for (int number = 0; number < model->layer_count(); ++number) {
    const auto attention = model->attention(number);
    ROPEKIT_TRY(attention);
    if (attention->kind == ropekit::LayerKind::none) continue;
    if (attention->key_layers_back != 0) continue;  // This program shares no cache between layers.
    ROPEKIT_TRY(run_layer({*model, number, *attention}));
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const ropekit::Status status = run(argv[1]);
  if (!status) std::fprintf(stderr, "%s\n", status.error().message);
  return status ? 0 : 1;
}
