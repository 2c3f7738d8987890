#pragma once

#include "ropekit/ropekit.hpp"
#include "workload.hpp"

namespace bench {

constexpr ropekit::Spec plain_spec(ropekit::Pairing pairing, int width = head_dim) {
  return {.head_dim = width, .theta = theta, .pairing = pairing};
}

// Q, then K, each dense, in one of the shared buffers.
template <class T>
struct Tensors {
  ropekit::View<T> q, k;

  Tensors(int which, std::int64_t tokens, std::int64_t width = head_dim) {
    auto* data = static_cast<T*>(buffer(which, ropekit::dtype_of<T>, tokens * all_heads * width));
    q = ropekit::thd(data, tokens, q_heads, width);
    k = ropekit::thd(data + tokens * q_heads * width, tokens, k_heads, width);
  }
};

// Calls visit(T{}, workload) for each of the types, both pairings and each of the token counts.
template <class... Types, class Counts, class Visit>
void for_each_workload(const Counts& counts, Visit visit) {
  for (const auto pairing : {ropekit::Pairing::half, ropekit::Pairing::adjacent}) {
    for (const std::int64_t tokens : counts) {
      (visit(Types{}, Workload{ropekit::dtype_of<Types>, pairing, tokens}), ...);
    }
  }
}

// The usual call: a run-time plan, Q and K in place, with validation and cos/sin.
template <class T>
void add_in_place(const std::string& who, const Workload& w, const ropekit::Spec& spec) {
  add(w.name(who), w.bytes() / head_dim * spec.head_dim, [=] {
    return [plan = *ropekit::make_plan(spec), x = Tensors<T>(0, w.tokens, spec.head_dim),
            first = w.first_position] {
      ropekit::apply(plan, ropekit::Positions::start(first), x.q, x.k).value();
    };
  });
}

}  // namespace bench
