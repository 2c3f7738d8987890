#pragma once

#include <initializer_list>

#include "ropekit/core/linkage.hpp"

namespace ropekit::detail {

// A cell of a table that holds several values of a small enum.
template <class Enum>
class EnumSet {
 public:
  constexpr EnumSet() = default;
  constexpr EnumSet(std::initializer_list<Enum> values) {
    for (const Enum value : values) bits_ |= bit_of(value);
  }
  constexpr bool has(Enum value) const { return (bits_ & bit_of(value)) != 0; }

 private:
  static constexpr unsigned bit_of(Enum value) { return 1U << static_cast<int>(value); }

  unsigned bits_ = 0;
};

}  // namespace ropekit::detail
