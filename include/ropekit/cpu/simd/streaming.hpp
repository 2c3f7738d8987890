// Stores that go round the caches. Only x86 needs to be told; Arm's cores notice by themselves.
#pragma once

#include "ropekit/cpu/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

#ifdef ROPEKIT_X86_64
inline constexpr bool has_streaming_stores = true;

// Copies 64 bytes to the start of a cache line.
ROPEKIT_HOT void stream_line(char* target, const char* source) {
  for (int i = 0; i < 4; ++i) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(target) + i,
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(source) + i));
  }
}

// Until this, another thread may see a later store before a streamed one.
ROPEKIT_HOT void finish_streaming() { _mm_sfence(); }
#else
inline constexpr bool has_streaming_stores = false;

ROPEKIT_HOT void stream_line(char* target, const char* source) { copy_bytes(target, source, 64); }
ROPEKIT_HOT void finish_streaming() {}
#endif

}  // namespace ropekit::detail::inline ROPEKIT_ISA
