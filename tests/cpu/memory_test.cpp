// Addresses past 2^31 elements, and rows at the edge of a page that may not be touched.
#include <sys/mman.h>
#include <unistd.h>

#include "kernel_test.hpp"

namespace test {
namespace {

// Address space of which only the pages that are opened can be read or written.
class Reserved {
 public:
  explicit Reserved(std::size_t size)
      : size_(size), base_(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    REQUIRE(base_ != MAP_FAILED);
  }
  Reserved(const Reserved&) = delete;
  ~Reserved() { munmap(base_, size_); }

  char* open(std::size_t begin, std::size_t size) {
    char* bytes = static_cast<char*>(base_) + begin;
    REQUIRE(mprotect(bytes - begin % page, size + begin % page, PROT_READ | PROT_WRITE) == 0);
    return bytes;
  }

  static inline const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

 private:
  std::size_t size_;
  void* base_;
};

TEST_CASE("pitfall: offsets are formed in 64 bits") {
  constexpr std::int64_t token = 174763;
  constexpr std::int64_t stride = 12288;
  static_assert(token * stride == 2147487744);
  const Plan plan = plan_of(plain(8));
  Tensor want(DType::f16, dense(1, 1, 1, 8), 1);
  Reserved memory(2 * (token + 1) * stride);
  auto* first = reinterpret_cast<ropekit::Float16*>(memory.open(0, 16));
  char* last = memory.open(2 * token * stride, 16);
  std::memcpy(last, want.view<ropekit::Float16>().data, 16);
  // The last of as many parts as there are tokens is that one token.
  REQUIRE_OK(kernels::apply(plan, Positions::start(0), ropekit::thd(first, token + 1, 1, 8, stride),
                            {token, token + 1}));
  REQUIRE_OK(rotate(plan, Positions::start(token), want));
  CHECK(std::memcmp(last, want.view<ropekit::Float16>().data, 16) == 0);

  const float key[8] = {};
  const std::int32_t slot[] = {token};
  REQUIRE_OK(kernels::apply(
      plan, Positions::start(0),
      into(ropekit::thd(key, 1, 1, 8), ropekit::thd(first, token + 1, 1, 8, stride), slot)));
  CHECK(std::count(last, last + 16, 0) == 16);
}

TEST_CASE("pitfall: rows and weights may begin or end at a guard page") {
  Reserved memory(5 * Reserved::page);
  char* rows = memory.open(Reserved::page, Reserved::page);
  char* weights = memory.open(3 * Reserved::page, Reserved::page);
  for (const int width : {6, 42, 70, 71, 128}) {
    for (const DType type : all_types) {
      for (const int choice : {0, 1, 2, 3}) {
        Spec spec = plain(width, both_pairings[choice % 2]);
        spec.rotary_dim = width / 2 * 2;
        const Plan plan = plan_of(spec);
        const bool at_end = choice >= 2;
        auto* weight = at_end ? reinterpret_cast<float*>(weights + Reserved::page) - width
                              : reinterpret_cast<float*>(weights);
        std::fill_n(weight, width, 1.5F);
        Tensor x(type, dense(1, 1, 1, width), 1);
        CHECK(x.visit([&]<class T>(ropekit::View<T> view) {
          T* edge = at_end ? reinterpret_cast<T*>(rows + Reserved::page) - width
                           : reinterpret_cast<T*>(rows);
          std::copy_n(view.data, width, edge);
          for (const ropekit::View<T>& row : {view, {edge, view.layout}}) {
            kernels::apply(plan, Positions::start(5), row).value();
            kernels::apply(plan, Positions::start(5), normed(row, {weight, width, 1e-6F})).value();
          }
          return std::memcmp(edge, view.data, sizeof(T) * static_cast<std::size_t>(width)) == 0;
        }));
      }
    }
  }
}

TEST_CASE("pitfall: Q and K have strides of their own") {
  const Reference reference(plain(64));
  Tensor q(DType::f32, {1, 2, 4, 64, 0, 1024, 256}, 1);
  Tensor k(DType::f32, dense(1, 2, 1, 64), 2);
  const Tensor before[] = {q, k};
  REQUIRE_OK(kernels::apply(plan_of(plain(64)), Positions::start(3), q.view(), k.view()));
  const Tensor after[] = {q, k};
  for (const int n : {0, 1}) {
    for_each_head(before[n].layout, [&](Index i) {
      const auto want = reference.rotate(before[n].head(i), text_at(3 + i.t));
      CHECK(excess(after[n], i, reference, want, rotation_error) <= 1);
    });
  }
}

}  // namespace
}  // namespace test
