// Compares outputs on the device, which is fast enough to do at every size that is timed. That
// matters because contestants choose other kernels for many tokens than for few.
#pragma once

#include <type_traits>

#include "device.cuh"
#include "memory.cuh"
#include "workload.cuh"

namespace bench {

// A peer rounds more often than ropekit, so it may be a step of the output's type away.
template <class T>
inline constexpr float tolerance = std::is_same_v<T, __nv_fp8_e4m3> ? 0x1p-2F : 0x1p-7F;

// A NaN or an infinity on either side counts as a difference.
template <class Got, class Want>
__global__ void flag_difference(const Got* got, const Want* want, float want_factor,
                                std::size_t count, float most_error, unsigned* differs) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const float wanted = static_cast<float>(want[i]) * want_factor;
  const float error = fabsf(static_cast<float>(got[i]) - wanted) / fmaxf(fabsf(wanted), 1.0F);
  if (!(error <= most_error)) *differs = 1;
}

template <class Got, class Want>
bool are_close(const Got* got, const Want* want, std::size_t count, float want_factor = 1) {
  Allocations owned;
  unsigned* differs = owned.zeros<unsigned>(1);
  flag_difference<<<divide_up(static_cast<int>(count), 256), 256>>>(got, want, want_factor, count,
                                                                    tolerance<Got>, differs);
  must(cudaGetLastError());
  return read_word(differs) == 0;
}

inline bool inputs_are_finite(const Workload& w) {
  return are_close(w.q, w.q, qkv_elements(w.shape, w.tokens));
}

inline bool queries_agree(Contestant::QueryOutput output, const Workload& got,
                          const Workload& want) {
  const std::size_t count = want.tokens * want.shape.q_row();
  if (output == Contestant::QueryOutput::fp8) {
    return are_close(got.q_fp8, want.q, count, 1 / fp8_scale);
  }
  return are_close(output == Contestant::QueryOutput::spare ? got.spare : got.q, want.q, count);
}

// Runs `who` in `memory`, and names the first output that differs from `want`, or gives null.
inline const char* first_difference(const Contestant& who, Job job, const Memory& memory,
                                    const Workload& want) {
  const Workload got = memory.workload_to_check(want.tokens);
  must(who.queue(got, nullptr));
  const Shape& s = want.shape;
  if (read_word(got.refusals) != 0) return "its refusals";
  if (!queries_agree(who.query_output, got, want)) return "Q";
  // In the step, peers use K as scratch space, and ropekit leaves it alone.
  if (job == Job::rotate && !are_close(got.k, want.k, want.tokens * s.k_row())) return "K";
  if (!are_close(got.v, want.v, want.tokens * s.v_row())) return "V";
  const std::size_t cached = memory.cache_elements();
  if (s.is_latent) {
    return are_close(got.latent_cache, want.latent_cache, cached) ? nullptr : "the cache";
  }
  if (!are_close(got.keys, want.keys, cached)) return "the cached keys";
  return are_close(got.values, want.values, cached) ? nullptr : "the cached values";
}

}  // namespace bench
