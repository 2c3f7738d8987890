// A tensor of any type and strides, with random bytes in its gaps and at both ends.
#pragma once

#include <cstring>
#include <vector>

#include "ropekit/core/view.hpp"
#include "support/numbers.hpp"

namespace test {

using ropekit::Layout;

struct Index {
  std::int64_t b, t, h;
};

template <class Visit>
void for_each_head(const Layout& layout, Visit visit) {
  for (std::int64_t b = 0; b < layout.batch; ++b) {
    for (std::int64_t t = 0; t < layout.tokens; ++t) {
      for (std::int64_t h = 0; h < layout.heads; ++h) visit(Index{b, t, h});
    }
  }
}

inline Layout dense(std::int64_t batch, std::int64_t tokens, std::int64_t heads, std::int64_t dim) {
  return {batch, tokens, heads, dim, tokens * heads * dim, heads * dim, dim};
}

class Tensor {
 public:
  // Elements are random in [-1, 1]. `misalign` moves the first one by that many elements.
  Tensor(DType dtype, const Layout& shape, std::uint64_t seed, int misalign = 0)
      : type(dtype), layout(shape) {
    constexpr std::int64_t guard = 64;
    std::int64_t after = layout.head_dim;
    origin_ = guard + misalign;
    for (const std::int64_t reach :
         {(layout.batch - 1) * layout.batch_stride, (layout.tokens - 1) * layout.token_stride,
          (layout.heads - 1) * layout.head_stride}) {
      (reach < 0 ? origin_ : after) += std::abs(reach);
    }
    Random random(seed);
    bytes.resize(offset_of(after + guard));
    for (unsigned char& byte : bytes) byte = static_cast<unsigned char>(random.bits());
    for_each_head(layout, [&](Index i) {
      for (int d = 0; d < layout.head_dim; ++d) set(i, d, random.unit());
    });
  }

  std::uint32_t bits(Index i, int dim) const {
    std::uint32_t value = 0;
    std::memcpy(&value, &bytes[offset_of(i, dim)], element_size());
    return value;
  }
  void set_bits(Index i, int dim, std::uint32_t value) {
    std::memcpy(&bytes[offset_of(i, dim)], &value, element_size());
  }
  double at(Index i, int dim) const { return decode(type, bits(i, dim)); }
  void set(Index i, int dim, double value) { set_bits(i, dim, encode(type, value)); }

  std::vector<long double> head(Index i) const {
    std::vector<long double> values;
    values.reserve(static_cast<std::size_t>(layout.head_dim));
    for (int d = 0; d < layout.head_dim; ++d) values.push_back(at(i, d));
    return values;
  }

  template <class T = float>
  ropekit::View<T> view() {
    return {reinterpret_cast<T*>(&bytes[offset_of(0)]), layout};
  }

  // Returns use(view of this tensor's own type).
  template <class Use>
  auto visit(Use use) {
    if (type == DType::f32) return use(view<float>());
    return type == DType::f16 ? use(view<ropekit::Float16>()) : use(view<ropekit::BFloat16>());
  }

  DType type;
  Layout layout;
  std::vector<unsigned char> bytes;

 private:
  std::size_t element_size() const { return static_cast<std::size_t>(format_of(type).bytes()); }
  std::size_t offset_of(std::int64_t element) const {
    return static_cast<std::size_t>(origin_ + element) * element_size();
  }
  std::size_t offset_of(Index i, int dim) const {
    return offset_of(i.b * layout.batch_stride + i.t * layout.token_stride +
                     i.h * layout.head_stride + dim);
  }

  std::int64_t origin_;
};

}  // namespace test
