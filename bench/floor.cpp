// What memory alone allows: the least that any rotation in place, or out of place, could take.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>

#include "ropekit/cpu/simd/batch.hpp"
#include "workload.hpp"

namespace bench {
namespace {

using ropekit::detail::Bits;

// Flips one bit of every word, with the widest aligned vectors. `Ahead` is a prefetch distance in
// bytes.
template <int Ahead>
[[gnu::noinline]] void read_modify_write(std::uint32_t* data, std::int64_t bytes) {
  constexpr std::size_t block = 128;
  for (const std::uint32_t* end = data + bytes / 4; data != end; data += block) {
#pragma GCC unroll 32
    for (std::size_t i = 0; i < block; i += Bits::size) {
      if (Ahead != 0 && i % 16 == 0) __builtin_prefetch(data + i + Ahead / 4, 1);
      (Bits::load_aligned(data + i) ^ Bits(1)).store_aligned(data + i);
    }
  }
}

// Whether prefetching helps depends on the size and the CPU, so the floor tries both, once.
auto fastest_pass(std::uint32_t* data, std::int64_t bytes) {
  static std::map<std::int64_t, decltype(&read_modify_write<0>)> best_by_size;
  auto& best = best_by_size[bytes];
  if (best != nullptr) return best;
  auto least = std::chrono::steady_clock::duration::max();
  for (int round = 0; round < 5; ++round) {
    for (const auto pass :
         {read_modify_write<0>, read_modify_write<2048>, read_modify_write<16384>}) {
      const auto start = std::chrono::steady_clock::now();
      for (std::int64_t done = 0; done < 30'000'000; done += bytes) pass(data, bytes);
      const auto taken = std::chrono::steady_clock::now() - start;
      if (taken < least) best = pass;
      least = std::min(least, taken);
    }
  }
  return best;
}

}  // namespace

void add_floors() {
  for (const auto dtype : {ropekit::DType::f32, ropekit::DType::f16, ropekit::DType::bf16}) {
    for (const std::int64_t tokens : token_counts) {
      const Workload w{dtype, {}, tokens};
      add(w.short_name("floor"), w.bytes(), [w] {
        auto* data = static_cast<std::uint32_t*>(buffer(Buffer::input, w.dtype, w.elements()));
        return
            [data, bytes = w.bytes(), pass = fastest_pass(data, w.bytes())] { pass(data, bytes); };
      });
      add(w.short_name("memcpy"), w.bytes(), [w] {
        const void* in = buffer(Buffer::input, w.dtype, w.elements());
        void* out = buffer(Buffer::output, w.dtype, w.elements());
        return [=] { std::memcpy(out, in, static_cast<std::size_t>(w.bytes())); };
      });
    }
  }
}

}  // namespace bench
