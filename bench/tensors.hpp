// A workload as the arguments of ropekit's calls.
#pragma once

#include <span>

#include "ropekit/ropekit.hpp"
#include "workload.hpp"

namespace bench {

constexpr ropekit::Spec plain_spec(const Workload& w) {
  return {.head_dim = w.heads.width, .theta = theta, .pairing = w.pairing};
}

template <class T>
constexpr Workload half_pairing(std::int64_t tokens, Heads heads = llama_heads) {
  return {ropekit::dtype_of<T>, ropekit::Pairing::half, tokens, heads};
}

// Q, then K, each dense, in one of the shared buffers.
template <class T>
struct Tensors {
  ropekit::View<T> q, k;

  Tensors(Buffer which, const Workload& w) {
    auto* data = static_cast<T*>(buffer(which, ropekit::dtype_of<T>, w.elements()));
    q = ropekit::thd(data, w.tokens, w.heads.q, w.heads.width);
    k = ropekit::thd(data + w.q_elements(), w.tokens, w.heads.k, w.heads.width);
  }
};

template <class T>
std::span<T> table_storage(std::int64_t elements) {
  return {static_cast<T*>(buffer(Buffer::table, ropekit::dtype_of<T>, elements)),
          static_cast<std::size_t>(elements)};
}

// A row for each token, with its cos and then its sin.
template <class T>
const T* ready_table(const Workload& w) {
  const std::span<T> table = table_storage<T>(w.tokens * w.heads.width);
  ropekit::fill_table(*ropekit::make_plan(plain_spec(w)),
                      ropekit::Positions::start(w.first_position),
                      ropekit::vllm_table(table, w.tokens))
      .value();
  return table.data();
}

// A Rotation in the memory where the other contestants have their tables.
class ReadyRotation {
 public:
  explicit ReadyRotation(const Workload& w)
      : w_(w),
        plan_(*ropekit::make_plan(plain_spec(w))),
        storage_(table_storage<float>(
            w.tokens * static_cast<std::int64_t>(rotation_floats_per_token(plan_)))) {
    fill();
  }

  void fill() {
    const auto positions = ropekit::Positions::start(w_.first_position);
    rotation_ = make_rotation(plan_, positions, 1, w_.tokens, storage_).value();
  }
  const ropekit::Rotation& rotation() const { return rotation_; }

 private:
  Workload w_;
  ropekit::Plan plan_;
  std::span<float> storage_;
  ropekit::Rotation rotation_;
};

// Calls visit(T{}, workload) for each type, pairing and token count.
template <class Visit>
void for_each_workload(const Heads& heads, Visit visit) {
  for (const auto pairing : {ropekit::Pairing::half, ropekit::Pairing::adjacent}) {
    for (const std::int64_t tokens : token_counts) {
      visit(float{}, Workload{ropekit::DType::f32, pairing, tokens, heads});
      visit(ropekit::Float16{}, Workload{ropekit::DType::f16, pairing, tokens, heads});
      visit(ropekit::BFloat16{}, Workload{ropekit::DType::bf16, pairing, tokens, heads});
    }
  }
}

// The usual call: a run-time plan, Q and K in place, with validation and cos/sin.
template <class T>
void add_in_place(const std::string& who, const Workload& w, const ropekit::Spec& spec) {
  add(w.name(who), w.bytes(), [=] {
    return [plan = *ropekit::make_plan(spec), x = Tensors<T>(Buffer::input, w),
            first = w.first_position] {
      ropekit::apply(plan, ropekit::Positions::start(first), x.q, x.k).value();
    };
  });
}

}  // namespace bench
