// The bytes that a view covers, and whether two views share any. Comparing address ranges is not
// enough: Q and K slices of one packed tensor lie within each other's range and never meet.
#pragma once

#include <cstdint>

#include "ropekit/core/integers.hpp"
#include "ropekit/core/view.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// No machine maps more, and sums of a few such sizes cannot overflow.
inline constexpr std::int64_t max_bytes = std::int64_t{1} << 56;

struct ByteRange {
  std::uint64_t begin, end;
};

ROPEKIT_INLINE bool overlap(const ByteRange& a, const ByteRange& b) {
  return a.begin < b.end && b.begin < a.end;
}

// A view's address range; empty if it has no elements.
struct Region {
  const Layout* layout;
  int element_size;
  std::uint64_t begin, end;
  bool ordered;  // It is known not to overlap itself.
};

// This takes any view, however large, empty or oddly strided.
ROPEKIT_COLD inline Status measure_any_view(const char* name, const void* data, Region& region) {
  const Layout& l = *region.layout;
  const std::int64_t sizes[] = {l.batch, l.tokens, l.heads, l.head_dim};
  const std::int64_t strides[] = {l.batch_stride, l.token_stride, l.head_stride, 1};
  std::int64_t elements = 1;
  std::int64_t before = 0;
  std::int64_t after = 1;
  bool overflow = false;
  for (int dim = 0; dim < 4; ++dim) {
    if (sizes[dim] < 0) {
      return argument_error("{} has shape [{}, {}, {}, {}]; no size may be negative", name, l.batch,
                            l.tokens, l.heads, l.head_dim);
    }
    std::int64_t reach = 0;
    overflow |= product_overflows(elements, sizes[dim], elements) || elements > max_bytes;
    overflow |= product_overflows(max<std::int64_t>(sizes[dim] - 1, 0), strides[dim], reach);
    if (reach < 0) before -= max(reach, -max_bytes);
    if (reach > 0) after += min(reach, max_bytes);
  }
  if (elements == 0 && !overflow) return {};
  if (data == nullptr) return argument_error("{} has null data", name);
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  region.begin = address - static_cast<std::uint64_t>(before * region.element_size);
  region.end = address + static_cast<std::uint64_t>(after * region.element_size);
  if (overflow || (before + after) * region.element_size > max_bytes || region.begin > address ||
      region.end < address) {
    return argument_error(
        "{} has shape [{}, {}, {}, {}] and strides [{}, {}, {}], which overflow the address space",
        name, l.batch, l.tokens, l.heads, l.head_dim, l.batch_stride, l.token_stride,
        l.head_stride);
  }
  return {};
}

// Checks a view, and finds its Region. Decode calls are short, so the usual view takes a few
// instructions: too small to overflow, and each dim steps over all that the inner ones cover.
ROPEKIT_INLINE Status measure(const char* name, const void* data, const Layout& layout,
                              int element_size, Region& region) {
  auto covered = static_cast<std::uint64_t>(layout.head_dim);
  const auto steps_over = [&](std::int64_t size, std::int64_t signed_stride) ROPEKIT_HOT_LAMBDA {
    const std::uint64_t steps = static_cast<std::uint64_t>(size) - 1;
    const auto stride = static_cast<std::uint64_t>(signed_stride);
    if (steps == 0) return true;
    if (steps >= 1 << 20 || stride >> 32 != 0 || stride < covered) return false;
    covered += steps * stride;
    return true;
  };
  if (data != nullptr && covered - 1 < 1 << 20 && steps_over(layout.heads, layout.head_stride) &&
      steps_over(layout.tokens, layout.token_stride) &&
      steps_over(layout.batch, layout.batch_stride)) [[likely]] {
    const auto begin = reinterpret_cast<std::uintptr_t>(data);
    region = {&layout, element_size, begin, begin + covered * static_cast<unsigned>(element_size),
              true};
    if (region.end > begin) [[likely]]
      return {};
  }
  region = {&layout, element_size, 0, 0, false};
  return measure_any_view(name, data, region);
}

// Decides whether some sum of multiples of strides falls in a given range. Taking the largest
// stride first leaves two or three candidates a level for any layout that engines use.
class StrideSums {
 public:
  // Allows 0 to `steps` times `stride` in the sum.
  ROPEKIT_COLD void add(std::int64_t stride, std::int64_t steps) {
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

ROPEKIT_COLD inline bool rows_meet(const Region& a, const Region& b) {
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

ROPEKIT_COLD inline bool rows_meet_list(const Region& region, const ByteRange& list) {
  const Layout layout{1, 1, 1, static_cast<std::int64_t>(list.end - list.begin)};
  return rows_meet(region, {&layout, 1, list.begin, list.end, true});
}

ROPEKIT_INLINE bool overlap(const Region& region, const ByteRange& list) {
  return overlap(ByteRange{region.begin, region.end}, list) && rows_meet_list(region, list);
}

// The bytes of a list or table that a kernel reads while it writes.
ROPEKIT_INLINE ByteRange range_of(const void* data, std::int64_t count, int size) {
  if (count <= 0) return {};
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  return {begin, begin + static_cast<std::uint64_t>(min(count, max_bytes) * size)};
}

ROPEKIT_INLINE ByteRange range_of(const Integers& list) {
  return range_of(list.data(), list.size(), list.element_size());
}

ROPEKIT_COLD inline bool own_rows_meet(const Layout& layout) {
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
  return !region.ordered && region.begin != region.end && own_rows_meet(*region.layout);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
