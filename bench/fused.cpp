// QK-norm, RoPE and the write of K to a paged float16 cache: in one pass, and in three.
#include <vector>

#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::Positions;

constexpr std::int64_t page_size = 16;

template <class T>
struct Step {
  ropekit::Plan plan;
  Tensors<T> x;
  ropekit::View<ropekit::Float16> cache;
  std::vector<std::int32_t> slots;
  std::vector<float> weight = std::vector<float>(head_dim, 1);

  explicit Step(const Workload& w)
      : plan(*ropekit::make_plan(plain_spec(w.pairing))), x(0, w.tokens) {
    const std::int64_t pages = (w.tokens + page_size - 1) / page_size;
    void* memory = buffer(1, ropekit::DType::f16, pages * page_size * k_heads * head_dim);
    cache =
        ropekit::bthd(static_cast<ropekit::Float16*>(memory), pages, page_size, k_heads, head_dim);
    for (std::int64_t t = 0; t < w.tokens;
         ++t) {  // pages out of order, as an allocator leaves them
      slots.push_back(
          static_cast<std::int32_t>(t / page_size * 37 % pages * page_size + t % page_size));
    }
  }

  ropekit::RmsNorm norm() const { return {weight.data(), head_dim, 1e-6F}; }

  void fused() const {
    ropekit::apply(plan, Positions::start(0), normed(x.q, norm()),
                   into(normed(x.k, norm()), cache, slots))
        .value();
  }

  // With no_rope the same vector kernels only normalise, or only copy.
  void separate() const {
    const Positions positions = Positions::start(0);
    ropekit::apply(ropekit::no_rope, positions, normed(x.q, norm()), normed(x.k, norm())).value();
    ropekit::apply(plan, positions, x.q, x.k).value();
    ropekit::apply(ropekit::no_rope, positions, into(x.k, cache, slots)).value();
  }
};

}  // namespace

void add_fused() {
  constexpr std::int64_t counts[] = {1, 512, 8192};
  for_each_workload<float, ropekit::Float16>(counts, []<class T>(T, const Workload& w) {
    add(w.name("fused"), w.bytes(), [w] { return [step = Step<T>(w)] { step.fused(); }; });
    add(w.name("separate"), w.bytes(), [w] { return [step = Step<T>(w)] { step.separate(); }; });
  });
}

}  // namespace bench
