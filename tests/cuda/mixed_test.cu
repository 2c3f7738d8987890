// Random calls whose three tensors differ in shape, norm and alignment, against the CPU's bits.
#include <random>

#include "cuda_test.hpp"

namespace test {
namespace {

using ropekit::BFloat16;
using ropekit::Norm;

// All of a call's memory is one block, so that one comparison shows any stray write too.
class MixedCall {
 public:
  explicit MixedCall(unsigned seed) : random_(seed) {
    const int head_dim = one_of({16, 64, 96, 128, 576});
    Spec spec = plain(head_dim);
    spec.pairing = one_of({Pairing::half, Pairing::adjacent});
    spec.rotary_dim = one_of({head_dim, head_dim, 16, 6});
    plan_ = plan_of(spec);
    layer_ = {ropekit::LayerKind::full, one_of({1, 5, 18}), one_of({1, 3, 9}), head_dim};
    layer_.query_norm = any_norm();
    layer_.key_norm = any_norm();
    if (one_in(5)) layer_.query_scale = {.beta = 0.1, .period = 100};
    q_ = heads<BFloat16>(tokens, layer_.query_heads, head_dim);
    k_ = heads<BFloat16>(tokens, layer_.key_heads, head_dim);
    v_ = heads<float>(tokens, 2, one_of({8, 64, 128}));
    keys_ = heads<ropekit::Float8E4M3>(pages, layer_.key_heads, head_dim);
    values_ = heads<std::int8_t>(pages, 2, v_.layout.head_dim);
    scales_ = heads<float>(pages, 2, 1);
    q_weights_ = weights_for(layer_.query_norm, layer_.query_heads);
    k_weights_ = weights_for(layer_.key_norm, layer_.key_heads);
    const int lists[] = {/*ids*/ 77'000,  5,          /*slots of K*/ 2,
                         one_of({0, -1}), /*of V*/ 1, 2};
    std::memcpy(memory.data(), lists, sizeof lists);
  }

  static constexpr int tokens = 2;
  static constexpr int pages = 3;
  static constexpr std::size_t key_slots = 8;  // Where they lie in `memory`.
  std::vector<char> memory = std::vector<char>(32);

  // Returns apply(plan, positions, q, k, v), for a copy of `memory` at `base`.
  template <class Apply>
  ropekit::Status run(char* base, Apply apply) const {
    const auto* lists = reinterpret_cast<const int*>(base);
    const ropekit::RmsNormOf<void> v_norm{.size = v_.layout.head_dim, .epsilon = 1e-6F};
    return apply(plan_, Positions::ids({lists, tokens}),
                 as_query(q_.at(base), layer_, q_weights_.span_at(base)),
                 into(as_key(k_.at(base), layer_, k_weights_.span_at(base)),
                      scaled(keys_.at(base), 0.01F), {lists + 2, tokens}),
                 into(normed(unrotated(v_.at(base)), v_norm),
                      scaled(values_.at(base), scales_.at(base)), {lists + 4, tokens}));
  }

 private:
  template <class T>
  struct Place {
    std::size_t offset = 0;
    Layout layout{};

    ropekit::View<T> at(char* base) const { return {reinterpret_cast<T*>(base + offset), layout}; }
    std::span<const T> span_at(char* base) const {
      return {at(base).data, static_cast<std::size_t>(layout.heads * layout.head_dim)};
    }
  };

  bool one_in(unsigned n) { return random_() % n == 0; }
  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[random_() % values.size()];
  }

  Norm any_norm() {
    if (one_in(3)) return {};
    Norm norm{Norm::Kind::rms, 1e-6, one_of({Norm::Weights::shared, Norm::Weights::per_head})};
    norm.plus_one = one_in(2);
    norm.whole_projection = one_in(5);
    norm.after_rotation = one_in(8);
    return norm;
  }

  // Elements are random, of either sign, and from 2^-7 to 2. A few places are not aligned.
  template <class T>
  Place<T> heads(std::int64_t rows, std::int64_t count, std::int64_t width) {
    const std::size_t offset = (memory.size() + 15) / 16 * 16 + (one_in(20) ? sizeof(T) : 0);
    const std::size_t end = offset + static_cast<std::size_t>(rows * count * width) * sizeof(T);
    while (memory.size() < end) {
      const auto byte = static_cast<unsigned>(random_());
      memory.push_back(static_cast<char>(memory.size() % 2 == 0 ? byte : (byte & 0x83) | 0x3c));
    }
    return {offset, dense(1, rows, count, width)};
  }

  Place<BFloat16> weights_for(const Norm& norm, int count) {
    if (norm.kind == Norm::Kind::none) return {};
    return heads<BFloat16>(1, norm.weights == Norm::Weights::shared ? 1 : count, layer_.head_dim);
  }

  std::mt19937 random_;
  Plan plan_{};
  ropekit::Attention layer_{};
  Place<BFloat16> q_, k_, q_weights_, k_weights_;
  Place<float> v_, scales_;
  Place<ropekit::Float8E4M3> keys_;
  Place<std::int8_t> values_;
};

// Runs the call on the device, leaves the results in its memory, and returns the refusals.
unsigned run_on_device(MixedCall& call) {
  std::vector<unsigned> refusals{0};
  const DeviceCopy d_refusals(refusals);
  const DeviceCopy d_memory(call.memory);
  const cuda::Launch launch{.refusals = d_refusals.at(refusals.data())};
  REQUIRE_OK(call.run(d_memory.at(call.memory.data()),
                      [&](const auto&... arguments) { return cuda::apply(launch, arguments...); }));
  d_memory.download();
  d_refusals.download();
  return refusals[0];
}

TEST_CASE("tensors of different kinds in one call have the CPU's bits") {
  require_fma();
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    MixedCall call(seed);
    std::vector<char> cpu = call.memory;
    REQUIRE_OK(call.run(cpu.data(),
                        [](const auto&... arguments) { return kernels::apply(arguments...); }));
    CHECK(run_on_device(call) == 0);
    CHECK((call.memory == cpu));
  }
}

TEST_CASE("a bad slot of one tensor skips the token in all") {
  MixedCall call(1);
  const int past_the_cache[] = {MixedCall::pages, MixedCall::pages};
  std::memcpy(&call.memory[MixedCall::key_slots], past_the_cache, sizeof past_the_cache);
  const std::vector<char> before = call.memory;
  CHECK(run_on_device(call) == cuda::bad_slot);
  CHECK((call.memory == before));
}

}  // namespace
}  // namespace test
