// The tensors that every contestant rotates.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>

#include "ropekit/core/view.hpp"
#include "ropekit/plan/plan.hpp"

namespace bench {

struct Heads {
  std::int64_t q, k;
  int width;

  constexpr std::int64_t all() const { return q + k; }
  bool operator==(const Heads&) const = default;
};

inline constexpr Heads llama_heads{32, 8, 128};
inline constexpr Heads smollm_heads{9, 3, 64};
inline constexpr Heads peer_shapes[] = {llama_heads, smollm_heads};
inline constexpr double theta = 500'000;
inline constexpr std::int64_t token_counts[] = {1, 512, 8192};

struct Workload {
  ropekit::DType dtype;
  ropekit::Pairing pairing;
  std::int64_t tokens;
  Heads heads = llama_heads;
  std::int64_t first_position = 0;

  std::int64_t q_elements() const { return tokens * heads.q * heads.width; }
  std::int64_t k_elements() const { return tokens * heads.k * heads.width; }
  std::int64_t elements() const { return q_elements() + k_elements(); }
  std::int64_t bytes() const { return elements() * (dtype == ropekit::DType::f32 ? 4 : 2); }
  // WHO/DTYPE/PAIRING/TOKENS. Heads other than Llama's are appended to WHO, as in "-9+3x64".
  std::string name(const std::string& who) const;
  std::string short_name(const std::string& who) const;  // WHO/DTYPE/TOKENS
};

enum class Buffer { input, output, table };

// One of the shared buffers, filled with values in [-1, 1]. Sharing gives all contestants the same
// pages, and so the same luck with the caches.
void* buffer(Buffer which, ropekit::DType dtype, std::int64_t elements);

// Registers a benchmark. `prepare` runs untimed, and returns the step to time.
template <class Prepare>
void add(const std::string& name, std::int64_t bytes, const Prepare& prepare) {
  benchmark::RegisterBenchmark(name.c_str(), [=](benchmark::State& state) {
    auto step = prepare();
    // A call that overflows every cache has nothing to gain from warming up.
    if (bytes < 64 << 20) step();
    for (auto _ : state) {
      step();
      benchmark::ClobberMemory();
    }
    if (bytes != 0) state.SetBytesProcessed(state.iterations() * bytes);
  })->Unit(benchmark::kMicrosecond);
}

// Another library's rotation. It sees one tensor of [tokens, all heads, width], unless it takes Q
// and K apart; then K follows Q.
struct Peer {
  const char* name;
  std::string version{};
  bool has_bf16 = false;
  bool truncates_bf16 = false;  // which doubles the error of rounding
  bool takes_table = false;
  bool takes_q_and_k_apart = false;
  bool is_only_in_place = false;
  // This is null if the peer is not installed. `in` may be `out`.
  std::function<std::function<void()>(const Workload&, void* in, void* out)> prepare{};
};

Peer ggml_peer();
Peer onnxruntime_peer();
Peer vllm_peer();

void add_floors();
void add_rotations();
void add_shapes();
void add_variants();
void add_slots();
void add_setup();
// These return false if a contestant's output differs from ropekit's.
bool add_entry_points();
bool add_steps();
bool add_peers();

}  // namespace bench
