#pragma once

#include <cstdint>

#include "ropekit/core/integers.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Two tokens in one slot would lose a key, and race between threads. Without allocating: each
// chunk of slots goes into a small hash table, in which all later slots are looked up.
[[gnu::noinline]] inline Status check_distinct(const Integers& slots) {
  constexpr std::int64_t chunk = 1024;
  std::int64_t table[4 * chunk];
  int bits = 2;
  while ((std::int64_t{1} << bits) < 4 * min(chunk, slots.size())) ++bits;
  const std::uint64_t mask = (std::uint64_t{1} << bits) - 1;
  for (std::int64_t first = 0; first < slots.size(); first += chunk) {
    for (std::uint64_t at = 0; at <= mask; ++at) table[at] = -1;
    for (std::int64_t i = first; i < slots.size(); ++i) {
      const std::int64_t slot = slots[i];
      if (slot < 0) continue;
      std::uint64_t at = static_cast<std::uint64_t>(slot) * 0x9e3779b97f4a7c15 >> (64 - bits);
      while (table[at] >= 0 && table[at] != slot) at = (at + 1) & mask;
      if (table[at] == slot) {
        return argument_error("slots[{}] is {}, which an earlier token also takes", i, slot);
      }
      if (i < first + chunk) table[at] = slot;
    }
  }
  return {};
}

inline Status check_slots(const Integers& slots, std::int64_t tokens, std::int64_t capacity) {
  ROPEKIT_TRY(check_readable("slots", slots));
  if (slots.size() != tokens) {
    return argument_error("slots has {} values; it needs one for each of the {} tokens",
                          slots.size(), tokens);
  }
  bool increasing = true;
  std::int64_t last = -1;
  for (std::int64_t i = 0; i < tokens; ++i) {
    const std::int64_t slot = slots[i];
    if (slot >= capacity) {
      return argument_error("slots[{}] is {}; the cache has {} slots", i, slot, capacity);
    }
    if (slot < 0) continue;
    increasing = increasing && slot > last;
    last = slot;
  }
  return increasing ? Status{} : check_distinct(slots);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
