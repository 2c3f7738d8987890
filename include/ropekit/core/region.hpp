// The bytes that a view covers, and whether two views share any. Comparing address ranges is not
// enough: Q and K slices of one packed tensor lie within each other's range and never meet.
#pragma once

#include <cstdint>

#include "ropekit/core/integers.hpp"
#include "ropekit/core/view.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// No machine maps more, and sums of a few such sizes cannot overflow.
inline constexpr std::int64_t max_bytes = std::int64_t{1} << 56;

// A view's address range; empty if it has no elements.
struct Region {
  const Layout* layout;
  int element_size;
  std::uint64_t begin, end;
};

// Checks a view, and finds its Region.
ROPEKIT_INLINE Status measure(const char* name, const void* data, const Layout& layout,
                              int element_size, Region& region) {
  region = {&layout, element_size, 0, 0};
  if (min(min(layout.batch, layout.tokens), min(layout.heads, layout.head_dim)) < 0) {
    return argument_error("{} has shape [{}, {}, {}, {}]; no size may be negative", name,
                          layout.batch, layout.tokens, layout.heads, layout.head_dim);
  }
  std::int64_t elements = 1;
  std::int64_t before = 0;
  std::int64_t after = min(layout.head_dim, max_bytes);
  bool overflow = false;
  const auto add = [&](std::int64_t size, std::int64_t stride) {
    if (size == 1) return;
    std::int64_t reach = 0;
    overflow |= __builtin_mul_overflow(elements, size, &elements) || elements > max_bytes;
    overflow |= __builtin_mul_overflow(max<std::int64_t>(size - 1, 0), stride, &reach);
    if (reach < 0) before -= max(reach, -max_bytes);
    if (reach > 0) after += min(reach, max_bytes);
  };
  add(layout.batch, layout.batch_stride);
  add(layout.tokens, layout.token_stride);
  add(layout.heads, layout.head_stride);
  add(layout.head_dim, 0);
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const std::uint64_t begin = address - static_cast<std::uint64_t>(before * element_size);
  const std::uint64_t end = address + static_cast<std::uint64_t>(after * element_size);
  if (elements == 0 && !overflow) return {};
  if (data == nullptr && !overflow) return argument_error("{} has null data", name);
  if (overflow || (before + after) * element_size > max_bytes || begin > address || end < address) {
    return argument_error(
        "{} has shape [{}, {}, {}, {}] and strides [{}, {}, {}], which overflow the address space",
        name, layout.batch, layout.tokens, layout.heads, layout.head_dim, layout.batch_stride,
        layout.token_stride, layout.head_stride);
  }
  region.begin = begin;
  region.end = end;
  return {};
}

// Decides whether some sum of multiples of strides falls in a given range. Taking the largest
// stride first leaves two or three candidates a level for any layout that engines use.
class StrideSums {
 public:
  // Allows 0 to `steps` times `stride` in the sum.
  void add(std::int64_t stride, std::int64_t steps) {
    if (stride == 0 || steps == 0) return;
    if (stride < 0) least_ += stride * steps;
    stride = abs(stride);
    reach_ += stride * steps;
    int i = 0;
    while (i < count_ && terms_[i].stride > stride) ++i;
    if (i == count_ || terms_[i].stride != stride) {
      for (int j = count_++; j > i; --j) terms_[j] = terms_[j - 1];
      terms_[i] = {stride, 0};
    }
    terms_[i].steps += steps;
  }

  // A layout too tangled to settle quickly counts as a hit.
  bool hits(std::int64_t low, std::int64_t high) {
    return search(0, low - least_, high - least_, reach_);
  }

 private:
  ROPEKIT_COLD bool search(int level, std::int64_t low, std::int64_t high, std::int64_t reach) {
    if (high < 0 || low > reach) return false;
    if (level == count_ || --budget_ < 0) return true;
    const auto [stride, steps] = terms_[level];
    const std::int64_t rest = reach - stride * steps;
    const std::int64_t first = max<std::int64_t>(low - rest + stride - 1, 0) / stride;
    for (std::int64_t n = first; n <= min(steps, high / stride); ++n) {
      if (search(level + 1, low - n * stride, high - n * stride, rest)) return true;
    }
    return false;
  }

  struct Term {
    std::int64_t stride, steps;
  };
  Term terms_[6]{};
  int count_ = 0;
  int budget_ = 1 << 20;
  std::int64_t least_ = 0;
  std::int64_t reach_ = 0;
};

[[gnu::noinline]] inline bool rows_meet(const Region& a, const Region& b) {
  // Measured from each region's first byte all strides are positive, and b's are subtracted.
  StrideSums sums{};
  const auto add = [&](const Region& region, int sign) {
    const Layout& l = *region.layout;
    const int scale = sign * region.element_size;
    if (l.batch > 1) sums.add(abs(l.batch_stride) * scale, l.batch - 1);
    if (l.tokens > 1) sums.add(abs(l.token_stride) * scale, l.tokens - 1);
    if (l.heads > 1) sums.add(abs(l.head_stride) * scale, l.heads - 1);
    return l.head_dim * region.element_size;
  };
  const std::int64_t a_row = add(a, 1);
  const std::int64_t b_row = add(b, -1);
  const auto gap = static_cast<std::int64_t>(b.begin - a.begin);
  return sums.hits(gap - a_row + 1, gap + b_row - 1);
}

ROPEKIT_INLINE bool overlap(const Region& a, const Region& b) {
  return a.begin < b.end && b.begin < a.end && rows_meet(a, b);
}

// For a list or table that a kernel reads while it writes `region`.
ROPEKIT_INLINE bool overlap(const Region& region, const void* data, std::int64_t count, int size) {
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  const std::uint64_t end = begin + static_cast<std::uint64_t>(count * size);
  if (count == 0 || end <= region.begin || region.end <= begin) return false;
  const Layout list{1, 1, 1, count};
  return rows_meet(region, {&list, size, begin, end});
}

ROPEKIT_INLINE bool overlap(const Region& region, const Integers& list) {
  return overlap(region, list.data(), list.size(), list.element_size());
}

[[gnu::noinline]] inline bool own_rows_meet(const Layout& layout) {
  const std::int64_t sizes[] = {layout.batch, layout.tokens, layout.heads};
  const std::int64_t strides[] = {layout.batch_stride, layout.token_stride, layout.head_stride};
  // Two rows first differ in some dim: by at least one step there, by any amount in later dims.
  for (int dim = 0; dim < 3; ++dim) {
    if (sizes[dim] == 1) continue;
    StrideSums sums{};
    sums.add(strides[dim], sizes[dim] - 2);
    for (int later = dim + 1; later < 3; ++later) {
      if (sizes[later] == 1) continue;
      sums.add(strides[later], sizes[later] - 1);
      sums.add(-strides[later], sizes[later] - 1);
    }
    const std::int64_t slack = layout.head_dim - 1;
    if (sums.hits(-strides[dim] - slack, -strides[dim] + slack)) return true;
  }
  return false;
}

ROPEKIT_INLINE bool overlaps_itself(const Region& region) {
  if (region.begin == region.end) return false;
  const Layout& l = *region.layout;
  // The usual case needs no search: each dim steps over all that the ones inside it cover.
  std::int64_t covered = l.head_dim;
  const auto steps_over = [&](std::int64_t size, std::int64_t stride) {
    if (size == 1) return true;
    const bool clear = stride >= covered;
    covered += (size - 1) * stride;
    return clear;
  };
  const bool nested = steps_over(l.heads, l.head_stride) && steps_over(l.tokens, l.token_stride) &&
                      steps_over(l.batch, l.batch_stride);
  return !nested && own_rows_meet(l);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
