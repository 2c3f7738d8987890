// Checks the slots of a KV cache. Two tokens in one slot would lose a key, and race between
// threads. Both searches for such a pair make passes over the list with 32 KiB of stack, so that
// nothing is allocated.
#pragma once

#include <cstdint>

#include "ropekit/call/call.hpp"
#include "ropekit/core/part.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// A tensor's slots, without those of packed padding. The call's angles must have been checked.
ROPEKIT_INLINE SlotArgs live_slots(const TensorArgs& tensor, const AngleSource& angles) {
  const Integers& list = tensor.slots.list;
  const std::int64_t size =
      min(list.size(), live_tokens(angles, tensor.in_layout.batch * tensor.in_layout.tokens));
  return {list.element_size() == 8 ? Integers(static_cast<const std::int64_t*>(list.data()), size)
                                   : Integers(static_cast<const std::int32_t*>(list.data()), size),
          tensor.slots.reserved};
}

ROPEKIT_INLINE bool are_same(const SlotArgs& a, const SlotArgs& b) {
  return a.list.data() == b.list.data() && a.list.size() == b.list.size() &&
         a.list.element_size() == b.list.element_size() && a.reserved == b.reserved;
}

inline constexpr std::int64_t hashed_per_pass = 1024;
inline constexpr std::int64_t marked_per_pass = 1 << 18;

// This search suits few tokens. Each chunk of them goes into a hash table, in which all later ones
// are looked up. Returns the index of a slot that an earlier token has, or -1.
ROPEKIT_NOINLINE inline std::int64_t find_repeat_by_hashing(const SlotArgs slots) {
  const std::int64_t size = slots.list.size();
  constexpr std::int64_t chunk = hashed_per_pass;
  std::int64_t table[4 * chunk];
  int bits = 2;
  while ((std::int64_t{1} << bits) < 4 * min(chunk, size)) ++bits;
  const std::uint64_t mask = (std::uint64_t{1} << bits) - 1;
  for (std::int64_t first = 0; first < size; first += chunk) {
    for (std::uint64_t at = 0; at <= mask; ++at) table[at] = -1;
    for (std::int64_t i = first; i < size; ++i) {
      const std::int64_t slot = slots[i];
      if (slot < 0) continue;
      std::uint64_t at = static_cast<std::uint64_t>(slot) * 0x9e3779b97f4a7c15 >> (64 - bits);
      while (table[at] >= 0 && table[at] != slot) at = (at + 1) & mask;
      if (table[at] == slot) return i;
      if (i < first + chunk) table[at] = slot;
    }
  }
  return -1;
}

// This one suits many. Each pass has a bit for each slot of one stretch of the cache, so a token's
// cost does not depend on how many there are.
ROPEKIT_NOINLINE inline std::int64_t find_repeat_by_marking(const SlotArgs slots, Range used) {
  std::uint64_t marks[marked_per_pass / 64];
  for (std::int64_t first = used.begin; first < used.end; first += marked_per_pass) {
    for (std::uint64_t& word : marks) word = 0;
    for (std::int64_t i = 0; i < slots.list.size(); ++i) {
      const std::uint64_t at =
          static_cast<std::uint64_t>(slots[i]) - static_cast<std::uint64_t>(first);
      if (at >= marked_per_pass) continue;
      const std::uint64_t bit = std::uint64_t{1} << at % 64;
      if ((marks[at / 64] & bit) != 0) return i;
      marks[at / 64] |= bit;
    }
  }
  return -1;
}

ROPEKIT_NOINLINE inline Status check_slots(const SlotArgs& slots, std::int64_t capacity) {
  bool increasing = true;
  Range used{capacity, 0};
  for (std::int64_t i = 0; i < slots.list.size(); ++i) {
    const std::int64_t slot = slots[i];
    if (slot >= capacity) {
      return argument_error("slots[{}] is {}; the cache has {} slots", i, slot, capacity);
    }
    if (slot < 0) continue;
    increasing = increasing && slot >= used.end;
    used = {min(used.begin, slot), max(used.end, slot + 1)};
  }
  if (increasing) return {};
  // A pass of hashing costs about twice one of marking.
  const bool hashes =
      2 * (slots.list.size() / hashed_per_pass) <= (used.end - used.begin) / marked_per_pass;
  const std::int64_t repeat =
      hashes ? find_repeat_by_hashing(slots) : find_repeat_by_marking(slots, used);
  if (repeat < 0) return {};
  return argument_error(
      "slots[{}] is {}, which an earlier token also takes; if it marks padding, give it as the "
      "reserved slot",
      repeat, slots[repeat]);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
