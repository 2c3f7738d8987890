// The kernels that most engines run, for machine_code.sh.
#include "ropekit/cuda.cuh"

using namespace ropekit;

constexpr Plan plan = make_plan({.head_dim = 128, .theta = 5e5, .pairing = Pairing::half}).value();

template <class T>
Status in_place(const cuda::Launch& launch, const Positions& at, View<T> q, View<T> k) {
  return cuda::apply<plan>(launch, at, q, k);
}

template Status in_place(const cuda::Launch&, const Positions&, View<float>, View<float>);
template Status in_place(const cuda::Launch&, const Positions&, View<__half>, View<__half>);
template Status in_place(const cuda::Launch&, const Positions&, View<__nv_bfloat16>,
                         View<__nv_bfloat16>);

Status whole_step(const cuda::Launch& launch, const Positions& at, View<__nv_bfloat16> x,
                  const RmsNorm& norm, View<__nv_fp8_e4m3> cache, Integers slots) {
  return cuda::apply<plan>(launch, at, normed(x, norm),
                           into(normed(x, norm), scaled(cache, 1.0F), slots),
                           into(unrotated(x), scaled(cache, 1.0F), slots));
}

Status whole_layer(const cuda::Launch& launch, const Positions& at, View<__nv_bfloat16> x,
                   const Attention& attention, std::span<const __nv_bfloat16> weights,
                   Integers slots) {
  return cuda::apply<plan>(launch, at, as_query(x, attention, weights),
                           into(as_key(x, attention, weights), x, slots),
                           into(unrotated(x), x, slots));
}
