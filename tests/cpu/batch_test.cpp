// A token gets the same bits however it is batched, chunked or shared among threads.
#include <thread>

#include "kernel_test.hpp"

namespace test {
namespace {

// Rotates one token at a time, in calls of their own.
Tensor rotated_alone(const Plan& plan, Tensor x, const Ids& ids) {
  const Layout& l = x.layout;
  for (std::int64_t i = 0; i < l.batch * l.tokens; ++i) {
    REQUIRE_OK(x.visit([&](auto view) {
      view.data += i / l.tokens * l.batch_stride + i % l.tokens * l.token_stride;
      view.layout.batch = view.layout.tokens = 1;
      return kernels::apply(plan, Positions::start(ids.at(static_cast<std::size_t>(i))), view);
    }));
  }
  return x;
}

void check_positions(const Layout& layout, const Positions& positions, const Ids& ids) {
  for (int which = 0; which < scheme_count; ++which) {
    for (const DType type : all_types) {
      Spec spec = scaled(40, which, both_pairings[which % 2]);
      spec.axes = axis_layout(which % 3, 20);  // one row is text, on any number of axes
      spec.numerics = static_cast<ropekit::Numerics>(which / 2 % 2);
      const Plan plan = plan_of(spec);
      Tensor x(type, layout, 5);
      const Tensor want = rotated_alone(plan, x, ids);
      REQUIRE_OK(rotate(plan, positions, x));
      CHECK((x.bytes == want.bytes));
    }
  }
}

TEST_CASE("every form of positions equals its tokens one by one", "[cuda]") {
  const Layout two_by_three = dense(2, 3, 2, 40);
  const std::int32_t narrow[] = {7, -2, 100000, 0, 0, 9};
  const long long wide[] = {7, -2, 100000};
  check_positions(two_by_three, Positions::start(-1), {-1, 0, 1, -1, 0, 1});
  check_positions(two_by_three, Positions::ids(narrow), {7, -2, 100000, 0, 0, 9});
  check_positions(two_by_three, Positions::ids(wide), {7, -2, 100000, 7, -2, 100000});
  check_positions(two_by_three, Positions::offsets(Ids{5, 900}), {5, 6, 7, 900, 901, 902});
  check_positions(two_by_three, Positions::left_padded(Ids{2, 0}), {-2, -1, 0, 0, 1, 2});
  check_positions(ropekit::bhtd<float>(nullptr, 2, 2, 3, 40).layout,
                  Positions::offsets(Ids{5, 900}), {5, 6, 7, 900, 901, 902});
  const Layout packed = dense(1, 6, 2, 40);
  check_positions(packed, Positions::packed(Ids{0, 2, 2, 5, 6}), {0, 1, 0, 1, 2, 0});
  check_positions(packed, Positions::packed(Ids{0, 0, 5, 6}, Ids{1, 70, 3}),
                  {70, 71, 72, 73, 74, 3});
}

TEST_CASE("pitfall: each row of a decode batch has its own position") {
  const Plan plan = plan_of(plain(4));
  float x[] = {1, 2, 3, 4, 1, 2, 3, 4};
  REQUIRE_OK(kernels::apply(plan, Positions::start(5), ropekit::bhtd(x, 2, 1, 1, 4)));
  CHECK(std::equal(x, x + 4, x + 4));
  CHECK(std::abs(x[0] - (std::cos(5.0) - 3 * std::sin(5.0))) < 2e-6);
  // Prompts of 3 and 5 tokens, left-padded, take their next positions in column 5.
  check_positions(dense(2, 1, 1, 40), Positions::left_padded(Ids{2, 0}, 5), {3, 5});
}

TEST_CASE("chunks of a multimodal prompt keep the stride of its rows", "[cuda]") {
  Spec spec = plain(24);
  spec.axes = ropekit::Interleaved{4, 4, 4};
  const Ids ids{0, 1, 2, 3, 4, 10, 11, 12, 13, 14, 20, 21, 22, 23, 24};
  Tensor whole(DType::f32, dense(1, 5, 1, 24), 1);
  Tensor chunked = whole;
  REQUIRE_OK(rotate(plan_of(spec), Positions::axes(ids, 3), whole));
  float* data = chunked.view().data;
  REQUIRE_OK(
      kernels::apply(plan_of(spec), Positions::axes(ids, 3, 0, 2), ropekit::thd(data, 2, 1, 24)));
  REQUIRE_OK(
      kernels::apply(plan_of(spec), Positions::axes(ids, 3, 2), ropekit::thd(data + 48, 3, 1, 24)));
  CHECK((chunked.bytes == whole.bytes));
}

TEST_CASE("Q and K in one call, from packed QKV or a Rotation, equal separate calls") {
  const Plan plan = plan_of(scaled(64, 3));
  const Positions positions = Positions::start(77);
  for (const DType type : all_types) {
    Tensor apart(type, dense(2, 11, 4 + 2 + 2, 64), 1);
    Tensor together = apart;
    Tensor stored = apart;
    std::vector<float> storage(22 * rotation_floats_per_token(plan));
    const auto rotation = kernels::make_rotation(plan, positions, 2, 11, storage);
    REQUIRE_OK(rotation);
    const auto q = [](auto qkv) { return ropekit::bthd(qkv.data, 2, 11, 4, 64, 512); };
    const auto k = [](auto qkv) { return ropekit::bthd(qkv.data + 256, 2, 11, 2, 64, 512); };
    REQUIRE_OK(apart.visit([&](auto x) { return kernels::apply(plan, positions, q(x)); }));
    REQUIRE_OK(apart.visit([&](auto x) { return kernels::apply(plan, positions, k(x)); }));
    REQUIRE_OK(together.visit([&](auto x) { return kernels::apply(plan, positions, q(x), k(x)); }));
    REQUIRE_OK(stored.visit([&](auto x) { return kernels::apply(*rotation, q(x), k(x)); }));
    CHECK((together.bytes == apart.bytes));
    CHECK((stored.bytes == apart.bytes));
  }
}

// Every kernel in turn, each shared among `count` threads.
std::vector<unsigned char> threaded_step(int count) {
  const Plan plan = plan_of(scaled(48, 3));
  const Ids lengths{0, 3, 3, 20, 37};
  const Positions positions = Positions::packed(lengths);
  const std::vector<float> weight(48, 0.5F);
  const ropekit::RmsNorm norm{weight.data(), 48, 1e-6F};
  Tensor q(DType::f32, ropekit::bhtd<float>(nullptr, 1, 3, 37, 48).layout, 1);
  Tensor k(DType::f32, dense(1, 37, 2, 48), 2);
  Tensor cache(DType::f16, dense(5, 8, 2, 48), 3);
  const auto keys = cache.view<ropekit::Float16>();
  Ids slots;
  for (int t = 0; t < 37; ++t) slots.push_back(t * 7 % 40);
  std::vector<float> storage(37 * rotation_floats_per_token(plan));
  const auto in_threads = [&](auto work) {
    std::vector<std::thread> threads;
    threads.reserve(static_cast<std::size_t>(count));
    for (int i = 0; i < count; ++i) threads.emplace_back(work, ropekit::Part{i, count});
    for (std::thread& thread : threads) thread.join();
  };
  ropekit::Rotation rotation;
  in_threads([&](ropekit::Part part) {
    const auto made = kernels::make_rotation(plan, positions, 1, 37, storage, part).value();
    if (part.index == 0) rotation = made;
  });
  in_threads([&](ropekit::Part part) { kernels::apply(rotation, q.view(), part).value(); });
  in_threads([&](ropekit::Part part) {
    kernels::apply(plan, positions, normed(q.view(), norm),
                   into(normed(k.view(), norm), keys, slots), part)
        .value();
  });
  in_threads([&](ropekit::Part part) { kernels::shift(plan, -3, keys, part).value(); });
  q.bytes.insert(q.bytes.end(), cache.bytes.begin(), cache.bytes.end());
  return q.bytes;
}

TEST_CASE("any number of parts gives the same bits", "[threads]") {
  const std::vector<unsigned char> one = threaded_step(1);
  for (const int count : {2, 3, 7, 40}) CHECK((threaded_step(count) == one));
}

}  // namespace
}  // namespace test
