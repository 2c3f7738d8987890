// Times ropekit beside a device copy, an empty kernel and the peers that were found. Each is
// captured in a graph and replayed, in turns, after a check that it agrees with ropekit.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>

#include "ropekit/cuda.cuh"
#include "support/worst.hpp"
#include "workload.cuh"

namespace bench {
namespace {

using Job = Contestant::Job;
constexpr int most_tokens = 16'384;
constexpr auto plan =
    ropekit::make_plan({.head_dim = head_dim, .theta = theta, .pairing = ropekit::Pairing::half})
        .value();

void must(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "error: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

template <class T>
T* uploaded(const std::vector<T>& values) {
  T* memory = nullptr;
  must(cudaMalloc(&memory, values.size() * sizeof(T)));
  must(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return memory;
}

// Q, K and V lie one after the other, with `fresh` as a copy to restore them from.
struct Memory {
  static constexpr std::size_t elements = std::size_t{most_tokens} * (q_row + 2 * k_row);
  static constexpr std::size_t cache_elements = std::size_t{most_tokens} * k_row;
  __nv_bfloat16* fresh;
  Workload w;

  Memory() {
    std::mt19937 random(1);
    std::vector<__nv_bfloat16> values(elements);
    for (auto& x : values) {
      x = __float2bfloat16(std::uniform_real_distribution<float>(-1, 1)(random));
    }
    std::vector<std::int32_t> positions(most_tokens);
    std::vector<std::int32_t> pages(most_tokens / page_size);
    std::iota(positions.begin(), positions.end(), 0);
    std::iota(pages.begin(), pages.end(), 0);
    std::shuffle(pages.begin(), pages.end(), random);
    std::vector<std::int32_t> slots;
    const auto compact = ropekit::cuda::device_plan(plan).value();
    std::vector<float> table(std::size_t{most_tokens} * head_dim);
    for (const int t : positions) {
      slots.push_back(pages[t / page_size] * page_size + t % page_size);
      for (int pair = 0; pair < head_dim / 2; ++pair) {
        table[t * head_dim + pair] = ropekit::cuda::cos_sin(compact, pair, t).cos;
        table[t * head_dim + head_dim / 2 + pair] = ropekit::cuda::cos_sin(compact, pair, t).sin;
      }
    }
    fresh = uploaded(values);
    const auto fp8 = [](std::size_t size) { return uploaded(std::vector<__nv_fp8_e4m3>(size)); };
    w = {.q = uploaded(values),
         .weight = uploaded(std::vector(head_dim, __float2bfloat16(0.5F))),
         .q_fp8 = fp8(std::size_t{most_tokens} * q_row),
         .keys = fp8(cache_elements),
         .values = fp8(cache_elements),
         .positions = uploaded(positions),
         .slots = uploaded(slots),
         .pages = uploaded(pages),
         .page_ends = uploaded(std::vector<std::int32_t>{0, most_tokens / page_size}),
         .zeros = uploaded(std::vector<std::int32_t>(most_tokens)),
         .table = uploaded(table),
         .refusals = uploaded(std::vector<unsigned>(1))};
  }

  Workload of(int tokens) const {
    must(cudaMemcpy(w.q, fresh, elements * 2, cudaMemcpyDeviceToDevice));
    must(cudaMemset(w.keys, 0, cache_elements));
    must(cudaDeviceSynchronize());
    Workload part = w;
    part.tokens = tokens;
    part.k = part.q + std::size_t{q_row} * tokens;
    part.v = part.k + std::size_t{k_row} * tokens;
    return part;
  }
};

cudaError_t queue_ours(Job job, const Workload& w, cudaStream_t stream) {
  const ropekit::cuda::Launch launch{stream, w.refusals};
  const auto at = ropekit::Positions::ids({w.positions, w.tokens});
  const auto q = ropekit::thd(w.q, w.tokens, q_heads, head_dim);
  const auto k = ropekit::thd(w.k, w.tokens, k_heads, head_dim);
  const auto cached = [&](const auto& x, __nv_fp8_e4m3* cache) {
    const auto pages = ropekit::bthd(cache, most_tokens / page_size, page_size, k_heads, head_dim);
    return ropekit::into(x, ropekit::scaled(pages, fp8_scale), {w.slots, w.tokens});
  };
  const ropekit::RmsNormOf<__nv_bfloat16> norm{w.weight, head_dim, epsilon};
  if (job == Job::rotate) {
    ropekit::cuda::apply<plan>(launch, at, q, k).value();
  } else {
    ropekit::cuda::apply<plan>(
        launch, at, normed(q, norm), cached(normed(k, norm), w.keys),
        cached(unrotated(ropekit::thd(w.v, w.tokens, k_heads, head_dim)), w.values))
        .value();
  }
  return cudaSuccess;
}

template <class T>
std::vector<float> downloaded(const T* memory, std::size_t size) {
  std::vector<T> raw(size);
  must(cudaMemcpy(raw.data(), memory, size * sizeof(T), cudaMemcpyDeviceToHost));
  std::vector<float> values;
  for (const T& x : raw) values.push_back(static_cast<float>(x));
  return values;
}

// Within one step of the output's type, since a peer rounds more often.
bool agree(const Memory& memory, const Contestant& a, const Contestant& b) {
  const auto result_of = [&](const Contestant& who) {
    const Workload w = memory.of(32);
    must(who.queue(w, nullptr));
    return who.job == Job::rotate ? downloaded(w.q, 32 * (q_row + k_row))
                                  : downloaded(w.keys, Memory::cache_elements);
  };
  const std::vector<float> want = result_of(a);
  const std::vector<float> got = result_of(b);
  test::WorstError worst;
  for (std::size_t i = 0; i < want.size(); ++i) {
    worst.add((got[i] - want[i]) / std::max(std::abs(want[i]), 1.0F));
  }
  return worst.value() <= (a.job == Job::rotate ? 0x1p-7 : 0x1p-2);
}

__global__ void empty() {}

// The median microseconds of each.
std::vector<double> time_all(const std::vector<Contestant>& all, const Workload& w) {
  const int calls = w.tokens > 512 ? 10 : 200;
  cudaStream_t stream{};
  cudaEvent_t begin{};
  cudaEvent_t end{};
  must(cudaStreamCreate(&stream));
  must(cudaEventCreate(&begin));
  must(cudaEventCreate(&end));
  std::vector<cudaGraphExec_t> graphs;
  for (const Contestant& who : all) {
    cudaGraph_t graph{};
    must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    for (int i = 0; i < calls; ++i) must(who.queue(w, stream));
    must(cudaStreamEndCapture(stream, &graph));
    must(cudaGraphInstantiate(&graphs.emplace_back(), graph, 0));
    must(cudaGraphDestroy(graph));
  }
  constexpr int rounds = 25;
  std::vector<std::vector<float>> milliseconds(all.size(), std::vector<float>(rounds));
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      must(cudaEventRecord(begin, stream));
      must(cudaGraphLaunch(graphs[i], stream));
      must(cudaEventRecord(end, stream));
      must(cudaEventSynchronize(end));
      must(cudaEventElapsedTime(&milliseconds[i][round], begin, end));
    }
  }
  std::vector<double> medians;
  for (std::size_t i = 0; i < all.size(); ++i) {
    std::sort(milliseconds[i].begin(), milliseconds[i].end());
    medians.push_back(1e3 * milliseconds[i][rounds / 2] / calls);
    must(cudaGraphExecDestroy(graphs[i]));
  }
  must(cudaEventDestroy(begin));
  must(cudaEventDestroy(end));
  must(cudaStreamDestroy(stream));
  return medians;
}

int run() {
  const Memory memory;
  std::vector<Contestant> all;
  for (const Job job : {Job::rotate, Job::step}) {
    all.push_back({"ropekit", job, [job](const Workload& w, cudaStream_t stream) {
                     return queue_ours(job, w, stream);
                   }});
  }
  const auto ours = [](const Contestant& who) { return who.job == Job::rotate ? 0U : 1U; };
#ifdef ROPEKIT_WITH_FLASHINFER
  for (const Contestant& peer : flashinfer_contestants()) all.push_back(peer);
#endif
#ifdef ROPEKIT_WITH_SGLANG
  for (const Contestant& peer : sglang_contestants()) all.push_back(peer);
#endif
  for (const Contestant& who : all) {
    if (agree(memory, all[ours(who)], who)) continue;
    std::fprintf(stderr, "error: %s differs from ropekit\n", who.name.c_str());
    return 1;
  }
  all.push_back({"copy", Job::rotate, [&](const Workload& w, cudaStream_t stream) {
                   return cudaMemcpyAsync(w.q, memory.fresh, 2UL * w.tokens * (q_row + k_row),
                                          cudaMemcpyDeviceToDevice, stream);
                 }});
  all.push_back({"empty", Job::rotate, [](const Workload& /*w*/, cudaStream_t stream) {
                   return cudaLaunchKernel(empty, dim3(1), dim3(1), nullptr, 0, stream);
                 }});

  std::printf("%-7s %-22s %7s %10s %s\n", "job", "who", "tokens", "us", "over ropekit");
  for (const int tokens : {1, 8, 32, 512, most_tokens}) {
    const std::vector<double> times = time_all(all, memory.of(tokens));
    for (std::size_t i = 0; i < all.size(); ++i) {
      std::printf("%-7s %-22s %7d %10.2f %.2f\n", all[i].job == Job::rotate ? "rotate" : "step",
                  all[i].name.c_str(), tokens, times[i], times[i] / times[ours(all[i])]);
    }
  }
  return downloaded(memory.w.refusals, 1)[0] == 0 ? 0 : 1;
}

}  // namespace
}  // namespace bench

int main() {
  cudaDeviceProp card{};
  if (cudaGetDeviceProperties(&card, 0) != cudaSuccess) {
    std::puts("compiled, not run: there is no GPU");
    return 77;
  }
  std::printf("%s, %d multiprocessors\n", card.name, card.multiProcessorCount);
  return bench::run();
}
