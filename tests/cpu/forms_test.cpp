// Every form of apply and prepare, with one to four tensors and a Part, against the plainest call:
// one tensor at a time, with several tokens, so that it takes no short cut.
#include <string>
#include <vector>

#include "kernel_test.hpp"
#include "ropekit/ropekit.hpp"

namespace test {
namespace {

using ropekit::Part;
using ropekit::Status;

constexpr int head_dim = 32;
constexpr int most_tokens = 5;
constexpr Plan plan =
    ropekit::make_plan({.head_dim = head_dim, .theta = 1e4, .pairing = Pairing::half}).value();
constexpr Positions positions = Positions::start(3);

// Four tensors of different head counts, one of which has another type than its neighbours.
struct Tensors {
  Tensor q{DType::f32, dense(1, most_tokens, 4, head_dim), 1};
  Tensor k{DType::f32, dense(1, most_tokens, 2, head_dim), 2};
  Tensor v{DType::bf16, dense(1, most_tokens, 3, head_dim), 3};
  Tensor w{DType::f32, dense(1, most_tokens, 1, head_dim), 4};

  // Returns call(views of the first `tokens` tokens of the first `count` tensors).
  template <class Call>
  Status with_views(int count, int tokens, const Call& call) {
    const auto first_tokens = [&](auto view) {
      view.layout.tokens = tokens;
      return view;
    };
    const auto a = first_tokens(q.view());
    const auto b = first_tokens(k.view());
    const auto c = first_tokens(v.view<ropekit::BFloat16>());
    const auto d = first_tokens(w.view());
    if (count == 1) return call(a);
    if (count == 2) return call(a, b);
    return count == 3 ? call(a, b, c) : call(a, b, c, d);
  }

  Tensor& operator[](int i) { return i == 0 ? q : i == 1 ? k : i == 2 ? v : w; }
  auto bytes() const { return std::vector{q.bytes, k.bytes, v.bytes, w.bytes}; }
};

// What a call leaves that rotates the tokens from `begin` to `end` of the first `count` tensors.
Tensors expected(int count, int begin, int end) {
  Tensors result;
  for (int i = 0; i < count; ++i) {
    Tensor all = result[i];
    all.visit([](auto view) { return ropekit::apply(plan, positions, view); }).value();
    for_each_head(all.layout, [&](Index at) {
      if (at.t < begin || at.t >= end) return;
      for (int d = 0; d < head_dim; ++d) result[i].set_bits(at, d, all.bits(at, d));
    });
  }
  return result;
}

// `form(part, tensors...)` makes a call with `tokens` tokens.
template <class Form>
void check_form(const char* name, int tokens, const Form& form) {
  for (int count = 1; count <= ropekit::max_tensors; ++count) {
    INFO(name << " with " << count << " tensors of " << tokens << " tokens");
    const auto run = [&](Tensors& tensors, Part part) {
      return tensors.with_views(count, tokens, [&](auto... x) { return form(part, x...); });
    };
    const auto rotates = [&](Part part, int begin, int end) {
      Tensors tensors;
      REQUIRE_OK(run(tensors, part));
      return tensors.bytes() == expected(count, begin, end).bytes();
    };
    const int middle = (tokens + 1) / 2;
    CHECK(rotates({0, 1}, 0, tokens));
    CHECK(rotates({0, 2}, 0, middle));
    CHECK(rotates({1, 2}, middle, tokens));

    Tensors refused;
    CHECK_REFUSED(invalid_argument, "part is 2 of 2", run(refused, {2, 2}));
    CHECK_REFUSED(invalid_argument, "part is 0 of 0", run(refused, {0, 0}));
    // The fault is in the last tensor, so a form that wrote the others first would show.
    refused[count - 1].layout.head_dim = head_dim - 2;
    const char* const names[] = {"the tensor", "k", "v", "the fourth tensor"};
    const std::string message = names[count - 1] + std::string(" has head_dim 30; the plan has 32");
    CHECK(outcome(run(refused, {0, 1})) == message);
    CHECK(outcome(run(refused, {1, 2})) == message);
    CHECK((refused.bytes() == Tensors().bytes()));
  }
}

Status run(const ropekit::Result<ropekit::PreparedCall>& call, Part part) {
  ROPEKIT_TRY(call);
  return call->run(part);
}

// The angles of `positions`, in each of the ways that a call can take them.
struct Sources {
  explicit Sources(int tokens) {
    rotation = make_rotation(plan, positions, 1, tokens, storage).value();
    fill_table(plan, Positions::start(0), table).value();
  }

  float storage[most_tokens * rotation_floats_per_token(plan)]{};
  float rows[16 * head_dim]{};
  ropekit::Rotation rotation;
  ropekit::Table<float> table = ropekit::vllm_table<float>(rows, 16);
  const Ids plan_indices{0};
};

// Checks `apply` and `prepare` of a namespace with these first arguments. The Part is in braces.
#define CHECK_FORMS(space, ...)                                                 \
  check_form(#space "::apply" #__VA_ARGS__, tokens, [&](Part part, auto... x) { \
    return space::apply(__VA_ARGS__, x..., {part.index, part.count});           \
  });                                                                           \
  check_form(#space "::prepare" #__VA_ARGS__, tokens,                           \
             [&](Part part, auto... x) { return run(space::prepare(__VA_ARGS__, x...), part); })

TEST_CASE("each header-only form gives the same bits and refusals") {
  for (const int tokens : {1, most_tokens}) {
    const Sources from(tokens);
    CHECK_FORMS(ropekit, plan, positions);
    CHECK_FORMS(ropekit, plan, from.table, positions);
    CHECK_FORMS(ropekit, from.rotation);
    CHECK_FORMS(ropekit, {plan, positions});
    CHECK_FORMS(ropekit, {{&plan, 1}, from.plan_indices, positions});
    check_form("apply<plan>", tokens,
               [](Part part, auto... x) { return ropekit::apply<plan>(positions, x..., part); });
    check_form("prepare<plan>", tokens, [](Part part, auto... x) {
      return run(ropekit::prepare<plan>(positions, x...), part);
    });
  }
}

TEST_CASE("each form of dispatch gives the same bits and refusals") {
  // This file is built for the baseline, whose kernels dispatch always has.
  REQUIRE_OK(kernels::use_instruction_set(ropekit::instruction_set()));
  for (const int tokens : {1, most_tokens}) {
    const Sources from(tokens);
    CHECK_FORMS(kernels, plan, positions);
    CHECK_FORMS(kernels, plan, from.table, positions);
    CHECK_FORMS(kernels, from.rotation);
    CHECK_FORMS(kernels, {plan, positions});
    CHECK_FORMS(kernels, {{&plan, 1}, from.plan_indices, positions});
  }
}

TEST_CASE("a call without a Part does all of its tokens") {
  for (int count = 1; count <= ropekit::max_tensors; ++count) {
    Tensors tensors;
    REQUIRE_OK(tensors.with_views(count, most_tokens, [](auto... x) {
      return ropekit::apply({plan, positions}, x...);
    }));
    CHECK((tensors.bytes() == expected(count, 0, most_tokens).bytes()));
  }
}

// The short cut changes no result, so only the kernels themselves can tell whether it was taken.
TEST_CASE("the compiled kernels take the short cut only for one token that is only rotated") {
  namespace detail = ropekit::detail;
  const detail::AngleSource angles = detail::source_of(plan, positions);
  const auto takes_short_cut = [&](const auto&... x) {
    detail::DenseToken tokens[sizeof...(x)];
    return detail::find_dense_tokens(angles, tokens, detail::operand_of(x)...) &&
           detail::active_kernels().rotate_one_token(angles, tokens, sizeof...(x));
  };
  float memory[3][2 * head_dim]{};
  const auto token = [&](int i) { return ropekit::thd(memory[i], 1, 2, head_dim); };
  const ropekit::RmsNormOf<void> norm{.size = head_dim, .epsilon = 1e-6F};
  CHECK(takes_short_cut(token(0), token(1)));
  CHECK(!takes_short_cut(token(0), token(0)));
  CHECK(!takes_short_cut(token(0), normed(token(1), norm)));
  CHECK(takes_short_cut(token(0), into(token(1), token(2))));
  CHECK(!takes_short_cut(token(0), into(token(1), token(2), Ids{0})));
  CHECK(!takes_short_cut(token(0), unrotated(token(1))));
  CHECK(!takes_short_cut(ropekit::thd(memory[0], 2, 1, head_dim)));
}

TEST_CASE("a prepared call with one token checks its position at each run") {
  Ids ids{3};
  Tensors tensors;
  const auto q = ropekit::thd(tensors.q.view().data, 1, 4, head_dim);
  for (const auto& call : {ropekit::prepare(plan, Positions::ids(ids), q).value(),
                           kernels::prepare(plan, Positions::ids(ids), q).value()}) {
    ids[0] = ropekit::max_position + 1;
    CHECK_REFUSED(invalid_argument, "position 2147483648 is outside", call.run());
    CHECK((tensors.bytes() == Tensors().bytes()));
  }
}

}  // namespace
}  // namespace test
