// One decode step on a GPU: Q turns in place, and K and V go to a paged cache.
#include <cstdio>
#include <ropekit/cuda.cuh>

constexpr auto llama31 = ropekit::make_plan({.head_dim = 128,
                                             .theta = 500'000,
                                             .pairing = ropekit::Pairing::half,
                                             .scaling = ropekit::Llama3{.factor = 8}})
                             .value();

// Managed memory keeps the example short; any device memory will do.
struct Memory {
  alignas(16) __nv_bfloat16 q[32 * 128], k[8 * 128], v[8 * 128];
  alignas(16) __nv_bfloat16 keys[4 * 16 * 8 * 128], values[4 * 16 * 8 * 128];
  int position, slot;
  unsigned refusals;
};

int main() {
  Memory* m = nullptr;
  cudaStream_t stream{};
  if (cudaMallocManaged(&m, sizeof *m) != cudaSuccess || cudaStreamCreate(&stream) != cudaSuccess) {
    std::puts("compiled, not run: there is no GPU");
    return 77;
  }
  cudaMemset(m, 0, sizeof *m);
  cudaDeviceSynchronize();
  m->k[0] = __float2bfloat16(1);
  m->position = 100'000;
  m->slot = 17;

  const ropekit::Integers slots(&m->slot, 1);
  const ropekit::Status queued = ropekit::cuda::apply(
      {.stream = stream, .refusals = &m->refusals}, llama31,
      ropekit::Positions::ids({&m->position, 1}), ropekit::thd(m->q, 1, 32, 128),
      into(ropekit::thd(m->k, 1, 8, 128), ropekit::bthd(m->keys, 4, 16, 8, 128), slots),
      into(unrotated(ropekit::thd(m->v, 1, 8, 128)), ropekit::bthd(m->values, 4, 16, 8, 128),
           slots));
  if (!queued) std::fprintf(stderr, "%s\n", queued.error().message);

  const bool is_done = queued && cudaStreamSynchronize(stream) == cudaSuccess && m->refusals == 0;
  const float cached = __bfloat162float(m->keys[17L * 8 * 128]);
  std::printf("cached k[0] = %.2f\n", cached);  // cos 100000 = -1.00
  cudaStreamDestroy(stream);
  cudaFree(m);
  return is_done && cached == -1 ? 0 : 1;
}
