// A borrowed list of positions, slots or indices, in either width that engines use.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <utility>

#include "ropekit/core/result.hpp"

namespace ropekit {
namespace detail {

template <class T>
concept Index = std::signed_integral<T> &&(sizeof(T) == 4 || sizeof(T) == 8);

// data() and size() are not enough: a row of a column-major matrix has both.
template <class Range>
concept IndexRange = Index<typename Range::value_type> && requires(const Range& range) {
  std::span<const typename Range::value_type>(range);
};

// A vector or an array takes its values with it when it goes, and a span does not.
template <class Range>
concept Owning = (
    requires { typename Range::allocator_type; } ||
    requires { typename std::tuple_size<Range>::type; });

template <class Range>
concept OwningIndexRange = IndexRange<Range> && Owning<Range>;

}  // namespace detail

/// A view of int32 or int64 values: a pointer and a count, or a vector, array or span.
/// Like a span, it must not outlive them.
class Integers {
 public:
  ROPEKIT_INLINE constexpr Integers() noexcept {}  // NOLINT(modernize-use-equals-default)
  template <detail::Index T>
  ROPEKIT_INLINE constexpr Integers(const T* data ROPEKIT_BORROWED, std::int64_t size) noexcept
      : data_(data), size_(size), wide_(sizeof(T) == 8) {}
  template <detail::Index T, auto Size>
  ROPEKIT_INLINE constexpr Integers(ROPEKIT_BORROWED const T (&array)[Size]) noexcept
      : Integers(array, Size) {}
  template <detail::IndexRange Range>
  ROPEKIT_INLINE constexpr Integers(const Range& range) noexcept
      : Integers(range.data(), static_cast<std::int64_t>(range.size())) {}
  template <detail::OwningIndexRange Range>
  ROPEKIT_INLINE constexpr Integers(const Range& range ROPEKIT_BORROWED) noexcept
      : Integers(range.data(), static_cast<std::int64_t>(range.size())) {}
  template <detail::OwningIndexRange Range>
  ROPEKIT_INLINE constexpr Integers(const Range&& range ROPEKIT_BORROWED) noexcept
      : Integers(range) {
    is_temporary_ = true;
  }

  ROPEKIT_HOST_DEVICE constexpr const void* data() const noexcept { return data_; }
  ROPEKIT_HOST_DEVICE constexpr std::int64_t size() const noexcept { return size_; }
  /// The bytes of one value: 4 or 8.
  ROPEKIT_HOST_DEVICE constexpr int element_size() const noexcept { return wide_ ? 8 : 4; }

  /// Whether it was made from a temporary vector or array, which `prepare` refuses to keep.
  ROPEKIT_INLINE constexpr bool is_temporary() const noexcept { return is_temporary_; }

  /// `i` is not checked.
  ROPEKIT_HOST_DEVICE std::int64_t operator[](std::int64_t i) const noexcept {
    return wide_ ? read<std::int64_t>(i) : read<std::int32_t>(i);
  }

 private:
  // This copies, because `long` and `long long` may not alias each other.
  template <class T>
  ROPEKIT_HOST_DEVICE T read(std::int64_t i) const noexcept {
    return detail::read_value<T>(static_cast<const char*>(data_) + i * element_size());
  }

  const void* data_{};
  std::int64_t size_{};
  bool wide_{};
  bool is_temporary_{};
};

namespace detail::inline ROPEKIT_ISA {

ROPEKIT_INLINE Status check_readable(const char* name, const Integers& list) {
  if (list.size() == 0 || (list.size() > 0 && list.data() != nullptr)) return {};
  return argument_error("{} has size {} and {} data", name, list.size(),
                        list.data() == nullptr ? "null" : "non-null");
}

}  // namespace detail::inline ROPEKIT_ISA
}  // namespace ropekit
