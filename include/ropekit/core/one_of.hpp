// A tagged union of plain structs, for Scaling and AxisLayout. Engines build Specs in objects with
// any -m flags, and std::variant's constructor copies with vector instructions in a function that
// the linker shares between those objects (see linkage.hpp).
#pragma once

#include <concepts>

#include "ropekit/core/linkage.hpp"

namespace ropekit::detail {

template <class... Types>
union Alternatives {};

template <class First, class... Rest>
union Alternatives<First, Rest...> {
  First first;
  Alternatives<Rest...> rest;

  ROPEKIT_INLINE constexpr explicit Alternatives(const First& value) : first(value) {}
  template <class T>
  ROPEKIT_INLINE constexpr explicit Alternatives(const T& value) : rest(value) {}

  template <class Visitor>
  ROPEKIT_INLINE constexpr auto visit(int index, const Visitor& visitor) const {
    if constexpr (sizeof...(Rest) > 0) {
      if (index > 0) return rest.visit(index - 1, visitor);
    }
    return visitor(first);
  }
};

template <class Default, class... Others>
class OneOf {
 public:
  ROPEKIT_INLINE constexpr OneOf() : OneOf(Default{}) {}
  template <class T>
  ROPEKIT_INLINE constexpr OneOf(const T& value) requires(std::same_as<T, Default> ||
                                                          (std::same_as<T, Others> || ...))
      : alternatives_(value) {
    // The index is the number of types that are listed before T.
    (void)(std::same_as<T, Default> || ((++index_, std::same_as<T, Others>) || ...));
  }

  /// Returns `visitor(held value)`.
  template <class Visitor>
  ROPEKIT_INLINE constexpr auto visit(const Visitor& visitor) const {
    return alternatives_.visit(index_, visitor);
  }

  /// Whether the held value is a T.
  template <class T>
  ROPEKIT_INLINE constexpr bool holds() const {
    return visit([]<class Held>(const Held& /*value*/) { return std::same_as<Held, T>; });
  }

  /// Calls `visitor` with a default value of each type in turn.
  template <class Visitor>
  ROPEKIT_INLINE static constexpr void for_each_type(const Visitor& visitor) {
    visitor(default_of<Default>);
    (visitor(default_of<Others>), ...);
  }

 private:
  // These are static because some types take kilobytes, which temporaries would put on the stack.
  template <class T>
  static constexpr T default_of{};

  Alternatives<Default, Others...> alternatives_;
  int index_ = 0;
};

}  // namespace ropekit::detail
