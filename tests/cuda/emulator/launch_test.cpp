// What only the emulator can see of a launch: its kernel, threads, parameter and attributes.
#include "cuda/cuda_test.hpp"

namespace test {
namespace {

using emulator::last_launch;
using ropekit::BFloat16;
using ropekit::thd;

// The emulator's device memory is the host's.
struct Fixture {
  unsigned refusals = 0;
  cuda::Launch launch{.refusals = &refusals};
  std::vector<uint4> memory{1 << 17};
  BFloat16* x = reinterpret_cast<BFloat16*>(memory.data());
  Positions at = Positions::start(5);

  template <class... X>
  std::int64_t threads_for(const Plan& plan, const X&... tensors) {
    REQUIRE_OK(cuda::apply(launch, plan, at, tensors...));
    return last_launch.threads;
  }
};

// A lane that is busy has two runs of 16 bytes.
TEST_CASE_METHOD(Fixture, "windows of 64 and a latent of 512 leave no lane idle") {
  const Plan narrow = plan_of(plain(64));
  CHECK(threads_for(narrow, thd(x, 1, 64, 64)) == 64 * 64 / 16);
  CHECK(threads_for(narrow, windowed(thd(x, 1, 16, 192), 128)) == 16 * 64 / 16);
  const ropekit::RmsNormOf<void> norm{.size = 64, .epsilon = 1e-6F};
  CHECK(threads_for(narrow, normed(thd(x, 1, 32, 64), norm)) == 32 * 64 / 16);
  CHECK(threads_for(narrow, into(unrotated(thd(x, 1, 1, 512)), thd(x + 512, 1, 1, 512))) ==
        512 / 16);
}

TEST_CASE_METHOD(Fixture, "a call gets the kernel with only what it uses") {
  const Plan plan = plan_of(plain(128));
  const auto kernel_for = [&](const auto& tensor) {
    threads_for(plan, tensor);
    return last_launch.kernel;
  };
  const auto lean = kernel_for(thd(x, 2, 4, 128));
  CHECK(kernel_for(thd(x, 2, 4, 128, 520)) == lean);
  CHECK(kernel_for(thd(x, 2, 4, 128, 513)) != lean);
  CHECK(kernel_for(thd(x + 4, 2, 4, 128)) != lean);

  ropekit::Attention layer{ropekit::LayerKind::full, 4, 4, 128};
  CHECK(kernel_for(as_query(thd(x, 2, 4, 128), layer)) == lean);
  layer.query_norm = {ropekit::Norm::Kind::rms, 1e-6};
  const ropekit::RmsNormOf<void> norm{.size = 128, .epsilon = 1e-6F};
  const auto with_norm = kernel_for(normed(thd(x, 2, 4, 128), norm));
  CHECK(with_norm != lean);
  CHECK(kernel_for(as_query(thd(x, 2, 4, 128), layer)) == with_norm);
}

TEST_CASE_METHOD(Fixture, "four plans of 64 pairs, or one of 256, travel in 4 KB") {
  const std::vector<Plan> plans(4, plan_of(plain(128)));
  const int index[] = {3};
  REQUIRE_OK(cuda::apply(launch, {plans, index, at}, thd(x, 1, 1, 128)));
  CHECK(last_launch.parameter_bytes <= 4096);
  threads_for(plan_of(plain(512)), thd(x, 1, 1, 512));
  CHECK(last_launch.parameter_bytes <= 4096);
}

TEST_CASE_METHOD(Fixture, "a launch is dependent only if asked, and if its code can wait") {
  const auto starts_early = [&] {
    threads_for(plan_of(plain(128)), thd(x, 1, 1, 128));
    return last_launch.may_start_early;
  };
  CHECK((!starts_early() && !last_launch.let_next_start));
  launch.dependent_launch = true;
  CHECK((starts_early() && last_launch.let_next_start));
  emulator::ptx_version = 80;
  CHECK(!starts_early());
  emulator::ptx_version = 90;
}

TEST_CASE_METHOD(Fixture, "a warp that takes several rounds of heads leaves none out") {
  constexpr std::int64_t heads = 4 * 1024 + 7;
  const Plan plan = plan_of(plain(128));
  Tensor got(DType::bf16, dense(1, 1, heads, 128), 1);
  const Tensor before = got;
  CHECK(threads_for(plan, got.view<BFloat16>()) < heads * 128 / 16);
  const Reference reference(plain(128));
  WorstError worst;
  for_each_head(got.layout, [&](Index i) {
    worst.add(
        excess(got, i, reference, reference.rotate(before.head(i), text_at(5)), rotation_error));
  });
  CHECK(worst.value() <= 1);
}

TEST_CASE_METHOD(Fixture, "in a long prompt, a warp takes up to four rounds of heads") {
  const auto threads_of_token = [&](std::int64_t tokens) {
    emulator::refuse_next_launch();  // Its shape is all that matters.
    CHECK(!cuda::apply(launch, plan_of(plain(128)), at, thd(x, tokens, 32, 128)));
    return last_launch.threads / tokens;
  };
  CHECK(threads_of_token(2048) == 32 * 128 / 16);
  CHECK(threads_of_token(4096) == 32 * 128 / 16 / 2);
  CHECK(threads_of_token(1 << 20) == 32 * 128 / 16 / 4);
}

TEST_CASE_METHOD(Fixture, "a tensor with nothing to rotate still has its positions checked") {
  at = Positions::start(INT64_MAX);
  threads_for(ropekit::no_rope, ropekit::View<BFloat16>{x, {1, 1, 1, 8, 0, 0, INT64_MAX}});
  CHECK(refusals == cuda::bad_position);
}

TEST_CASE("the division by a multiplication is exact under 2^31") {
  constexpr std::uint32_t most = 0x7fffffff;
  for (const std::uint32_t divisor : {1U, 2U, 3U, 7U, 16U, 48U, 641U, 65'537U, 1U << 30, most}) {
    const ropekit::detail::gpu::FastDivisor fast(divisor);
    const std::uint32_t top = most / divisor * divisor;
    for (const std::uint32_t n : {0U, divisor - 1, divisor, top - 1, top, most}) {
      CHECK(fast.quotient(n) == n / divisor);
    }
  }
}

}  // namespace
}  // namespace test
