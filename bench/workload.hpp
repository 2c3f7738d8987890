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

inline constexpr std::int64_t q_heads = 32;
inline constexpr std::int64_t k_heads = 8;
inline constexpr std::int64_t all_heads = q_heads + k_heads;
inline constexpr int head_dim = 128;
inline constexpr double theta = 500'000;
inline constexpr std::int64_t token_counts[] = {1, 32, 512, 8192};

struct Workload {
  ropekit::DType dtype;
  ropekit::Pairing pairing;
  std::int64_t tokens;
  std::int64_t first_position = 0;

  std::int64_t elements() const { return tokens * all_heads * head_dim; }
  std::int64_t bytes() const { return elements() * (dtype == ropekit::DType::f32 ? 4 : 2); }
  std::string name(const std::string& who) const;        // WHO/DTYPE/PAIRING/TOKENS
  std::string short_name(const std::string& who) const;  // WHO/DTYPE/TOKENS
};

// One of two shared buffers, filled with values in [-1, 1]. Sharing gives all contestants the same
// pages, and so the same luck with the caches.
void* buffer(int which, ropekit::DType dtype, std::int64_t elements);

double element(const void* data, ropekit::DType dtype, std::int64_t index);

// Registers a benchmark. `prepare` runs untimed, and returns the step to time.
template <class Prepare>
void add(const std::string& name, std::int64_t bytes, const Prepare& prepare) {
  benchmark::RegisterBenchmark(name.c_str(), [=](benchmark::State& state) {
    auto step = prepare();
    step();
    for (auto _ : state) {
      step();
      benchmark::ClobberMemory();
    }
    if (bytes != 0) state.SetBytesProcessed(state.iterations() * bytes);
  })->Unit(benchmark::kMicrosecond);
}

// Another library's rotation of [tokens, all_heads, head_dim]; `in` may be `out`.
struct Peer {
  const char* name;
  std::string version{};
  bool has_bf16 = false;
  std::function<std::function<void()>(const Workload&, void* in, void* out)> prepare{};  // or null
};

Peer ggml_peer();
Peer onnxruntime_peer();

void add_floors();
void add_rotations();
void add_shapes();
void add_variants();
void add_fused();
void add_steps();
void add_setup();
// Returns false if a peer's output differs from ropekit's.
bool add_peers();

}  // namespace bench
