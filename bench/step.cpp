// The whole step on bfloat16: QK-norm, RoPE, and K and V to a paged bfloat16 or fp8 cache. In one
// call, in separate passes, and as a bare pass over the same bytes.
#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::BFloat16;
using ropekit::DType;
using ropekit::Float8E4M3;
using ropekit::Positions;
using ropekit::detail::Bits;

constexpr std::int64_t page_size = 16;

// Runs of `run` slots in random order, as an allocator leaves its pages.
std::vector<std::int32_t> shuffled_slots(std::int64_t tokens, std::int64_t run) {
  std::vector<std::int64_t> pages(static_cast<std::size_t>((tokens + run - 1) / run));
  std::iota(pages.begin(), pages.end(), 0);
  std::shuffle(pages.begin(), pages.end(), std::mt19937(1));
  std::vector<std::int32_t> slots;
  slots.reserve(static_cast<std::size_t>(tokens));
  for (std::int64_t t = 0; t < tokens; ++t) {
    slots.push_back(
        static_cast<std::int32_t>(pages[static_cast<std::size_t>(t / run)] * run + t % run));
  }
  return slots;
}

template <class Cached>
struct Step {
  static constexpr std::int64_t kv_row = k_heads * head_dim;

  ropekit::Plan plan;
  ropekit::View<BFloat16> q, k, v;
  ropekit::View<Cached> keys, values;
  std::vector<std::int32_t> slots;
  std::vector<float> weight = std::vector<float>(head_dim, 1);

  explicit Step(const Workload& w)
      : plan(*ropekit::make_plan(plain_spec(w.pairing))),
        slots(shuffled_slots(w.tokens, page_size)) {
    auto* data = static_cast<BFloat16*>(buffer(0, DType::bf16, w.elements() + w.tokens * kv_row));
    q = ropekit::thd(data, w.tokens, q_heads, head_dim);
    k = ropekit::thd(data + w.tokens * q_heads * head_dim, w.tokens, k_heads, head_dim);
    v = ropekit::thd(data + w.elements(), w.tokens, k_heads, head_dim);
    const std::int64_t pages = (w.tokens + page_size - 1) / page_size;
    auto* cache = static_cast<Cached*>(buffer(1, DType::bf16, 2 * pages * page_size * kv_row));
    keys = ropekit::bthd(cache, pages, page_size, k_heads, head_dim);
    values = {cache + pages * page_size * kv_row, keys.layout};
  }

  ropekit::RmsNorm norm() const { return {weight.data(), head_dim, 1e-6F}; }

  auto to(const auto& x, const ropekit::View<Cached>& cache) const {
    if constexpr (sizeof(Cached) == 1) {
      return into(x, scaled(cache, 0.02F), slots);
    } else {
      return into(x, cache, slots);
    }
  }

  void fused() const {
    ropekit::apply(plan, Positions::start(0), normed(q, norm()), to(normed(k, norm()), keys),
                   to(unrotated(v), values))
        .value();
  }

  // The same vector kernels, each doing one thing.
  void separate() const {
    const Positions at = Positions::start(0);
    ropekit::apply(ropekit::no_rope, at, normed(unrotated(q), norm()), normed(unrotated(k), norm()))
        .value();
    ropekit::apply(plan, at, q, k).value();
    ropekit::apply(ropekit::no_rope, at, to(unrotated(k), keys), to(unrotated(v), values)).value();
  }

  // Flips Q in place. Reads all of K and V, and writes their rows of the cache.
  template <int Ahead>
  [[gnu::noinline]] void bare() const {
    constexpr std::int64_t words = Bits::size;
    const auto pass = [](const void* from, void* to, std::int64_t bytes, auto shrink) {
      const auto* in = static_cast<const std::uint32_t*>(from);
      auto* out = static_cast<std::uint32_t*>(to);
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < bytes / 4; i += shrink * words) {
        if (Ahead != 0 && i % 16 == 0) __builtin_prefetch(in + i + Ahead / 4);
        if (Ahead != 0 && shrink * words > 16) __builtin_prefetch(in + i + 16 + Ahead / 4);
        const Bits other = shrink == 1 ? Bits(1) : Bits::load_aligned(in + i + words);
        (Bits::load_aligned(in + i) ^ other).store_aligned(out + i / shrink);
      }
    };
    constexpr std::integral_constant<int, 2 / sizeof(Cached)> narrowing;
    for (std::int64_t t = 0; t < q.layout.tokens; ++t) {
      BFloat16* row = q.data + t * q.layout.token_stride;
      pass(row, row, 2 * q.layout.token_stride, std::integral_constant<int, 1>{});
      const std::int64_t slot = slots[static_cast<std::size_t>(t)];
      pass(k.data + t * kv_row, keys.data + slot * kv_row, 2 * kv_row, narrowing);
      pass(v.data + t * kv_row, values.data + slot * kv_row, 2 * kv_row, narrowing);
    }
  }
};

template <class Cached>
void add_steps_to(const std::string& cache) {
  using S = Step<Cached>;
  constexpr std::int64_t counts[] = {1, 512, 8192};
  for_each_workload<BFloat16>(counts, [&](BFloat16, const Workload& w) {
    const auto add_step = [&](const std::string& name, void (S::*work)() const) {
      add(name, w.bytes() / all_heads * (all_heads + k_heads),
          [=] { return [step = S(w), work] { (step.*work)(); }; });
    };
    add_step(w.name("step-" + cache), &S::fused);
    add_step(w.name("step-" + cache + "-separate"), &S::separate);
    if (w.pairing != ropekit::Pairing::half) return;
    add_step(w.short_name("step-" + cache + "-bare"), &S::template bare<0>);
    add_step(w.short_name("step-" + cache + "-prefetched"), &S::template bare<2048>);
  });
}

// Two heads of K to a cache, with runs of `run` slots; one run keeps them in order.
void add_slots(const std::string& who, std::int64_t tokens, std::int64_t run) {
  const Workload w{DType::bf16, ropekit::Pairing::half, tokens};
  add(w.name(who), tokens * 2 * head_dim * 2, [=] {
    const auto view = [&](int which) {
      return ropekit::thd(static_cast<BFloat16*>(buffer(which, w.dtype, tokens * 2 * head_dim)),
                          tokens, 2, head_dim);
    };
    return [plan = *ropekit::make_plan(plain_spec(w.pairing)), k = view(0), cache = view(1),
            slots = shuffled_slots(tokens, run)] {
      ropekit::apply(plan, Positions::start(0), into(k, cache, slots)).value();
    };
  });
}

}  // namespace

void add_steps() {
  add_steps_to<BFloat16>("bf16");
  add_steps_to<Float8E4M3>("fp8");
  for (const std::int64_t tokens : {8192, 524'288}) {
    add_slots("slots-ordered", tokens, tokens);
    add_slots("slots-paged", tokens, page_size);
    add_slots("slots-random", tokens, 1);
  }
}

}  // namespace bench
