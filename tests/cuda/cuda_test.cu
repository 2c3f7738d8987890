// What only the CUDA back end has: refusals, padding, graphs, limits and cos_sin.
#include "cuda_test.hpp"

namespace test {
namespace {

using ropekit::Integers;
using ropekit::thd;

[[maybe_unused]] const bool has_device = (require_device(), true);

constexpr Plan yarn = make_plan(scaled(128, 3)).value();

// Packed QKV of 18 + 2 + 2 heads, with fp8 caches of 1024 slots, on the host and on the device.
struct Step {
  explicit Step(std::int64_t count) : tokens(count) {
    for (std::int64_t t = 0; t < tokens; ++t) {
      ids[static_cast<std::size_t>(t)] = 1'000'000 - 37 * t;
      slots[static_cast<std::size_t>(t)] = t < 1024 ? (5 + 7 * t) % 1024 : -1;
    }
    upload();
  }

  std::int64_t tokens;
  Tensor qkv{DType::bf16, dense(1, tokens, 22, 128), 1};
  Tensor cache{DType::f8_e4m3, dense(64, 16, 4, 128), 2};
  Tensor weight{DType::bf16, dense(1, 1, 1, 128), 3};
  Ids ids = Ids(static_cast<std::size_t>(tokens));
  Ids slots = ids;
  std::int64_t slot_count = tokens;
  ropekit::ReservedSlot reserved;
  std::vector<float> scales{0.01F, 0.02F};
  std::vector<unsigned> refusals{0};
  DeviceCopy d_qkv{qkv.bytes}, d_cache{cache.bytes}, d_weight{weight.bytes}, d_ids{ids},
      d_slots{slots}, d_scales{scales}, d_refusals{refusals};

  void upload() const {
    for (const DeviceCopy* copy : {&d_qkv, &d_cache, &d_ids, &d_slots, &d_scales, &d_refusals})
      copy->upload();
  }
  void download() const {
    for (const DeviceCopy* copy : {&d_qkv, &d_cache, &d_refusals}) copy->download();
  }
  cuda::Launch launch(cudaStream_t stream = {}) { return {stream, d_refusals.at(refusals.data())}; }
  Positions device_ids() const { return Positions::ids({d_ids.at(ids.data()), tokens}); }

  // Returns call(q, k, v), with the tensors on the device or on the host.
  template <class Call>
  ropekit::Status with_tensors(bool on_device, Call call) {
    const auto at = [&](const DeviceCopy& copy, auto* host) {
      return on_device ? copy.at(host) : host;
    };
    __nv_bfloat16* x = at(d_qkv, qkv.view<__nv_bfloat16>().data);
    __nv_fp8_e4m3* pages = at(d_cache, cache.view<__nv_fp8_e4m3>().data);
    const ropekit::RmsNormOf<__nv_bfloat16> norm{at(d_weight, weight.view<__nv_bfloat16>().data),
                                                 128, 1e-6F};
    const Integers where(at(d_slots, slots.data()), slot_count);
    const auto heads = [&](std::int64_t first, int count) {
      return thd(x + first * 128, tokens, count, 128, 22L * 128);
    };
    const auto cached = [&](std::int64_t first) {
      return ropekit::bthd(pages + first * 128, 64, 16, 2, 128, 512);
    };
    return call(normed(heads(0, 18), norm),
                into(normed(heads(18, 2), norm),
                     scaled(cached(0), std::span(at(d_scales, scales.data()), 2)), where, reserved),
                into(unrotated(heads(20, 2)), scaled(cached(2), 0.004F), where, reserved));
  }

  ropekit::Status queue(const ropekit::Angles& angles, cudaStream_t stream = {}) {
    return with_tensors(true, [&](auto... x) { return cuda::apply(launch(stream), angles, x...); });
  }

  unsigned run(const ropekit::Angles& angles) {
    upload();
    REQUIRE_OK(queue(angles));
    download();
    return std::exchange(refusals[0], 0);
  }

  // Whether this holds what the CPU makes of a fresh step with the same lists.
  bool matches_cpu() const { return matches_cpu(slots); }
  bool matches_cpu(const Ids& with_slots) const {
    Step cpu(tokens);
    cpu.slots.assign(with_slots.begin(), with_slots.end());
    REQUIRE_OK(cpu.with_tensors(
        false, [&](auto... x) { return kernels::apply(yarn, Positions::ids(ids), x...); }));
    require_fma();
    return cpu.qkv.bytes == qkv.bytes && cpu.cache.bytes == cache.bytes;
  }

  bool skipped(std::int64_t t) const {
    const Step fresh(tokens);
    const Index place{fresh.slots[static_cast<std::size_t>(t)] / 16,
                      fresh.slots[static_cast<std::size_t>(t)] % 16, 3};
    return qkv.head({0, t, 17}) == fresh.qkv.head({0, t, 17}) &&
           cache.bits(place, 1) == fresh.cache.bits(place, 1) &&
           cache.bits(place, 2) == fresh.cache.bits(place, 2);
  }
};

TEST_CASE("the whole step has the CPU's bits", "[quick]") {
#ifdef __CUDACC__
  constexpr std::int64_t many = 16'384;  // Each warp then takes several rounds of heads.
#else
  constexpr std::int64_t many = 70;
#endif
  for (const std::int64_t tokens : {std::int64_t{3}, many}) {
    Step s(tokens);
    s.slots[1] = -1;
    CHECK(s.run({yarn, s.device_ids()}) == 0);
    CHECK(s.matches_cpu());
  }
  Step s(3);
  REQUIRE_OK(s.with_tensors(
      true, [&](auto... x) { return cuda::apply<yarn>(s.launch(), s.device_ids(), x...); }));
  s.download();
  CHECK(s.matches_cpu());
}

TEST_CASE("padding is no fault, and reaches no slot", "[quick]") {
  Step s(5);
  Ids live = s.slots;
  live[3] = live[4] = -1;
  SECTION("a reserved slot") {
    s.reserved = {0};
    s.slots[3] = s.slots[4] = 0;
    CHECK(s.run({yarn, s.device_ids()}) == 0);
  }
  SECTION("fewer slots than tokens") {
    s.slot_count = 3;
    CHECK(s.run({yarn, s.device_ids()}) == 0);
  }
  SECTION("tokens past the last packed length, whose slots are stale") {
    const Ids lengths{0, 1, 3, 3};
    const Ids indices{1, 1, 7};
    const DeviceCopy d_lengths(lengths);
    const DeviceCopy d_indices(indices);
    const Plan plans[] = {yarn, yarn};
    s.slots[3] = s.slots[0];
    s.slots[4] = INT64_MAX;
    CHECK(s.run({plans, Integers(d_indices.at(indices.data()), 3),
                 Positions::packed({d_lengths.at(lengths.data()), 4})}) == 0);
    const Ids positions{0, 0, 1, 0, 0};
    std::copy(positions.begin(), positions.end(), s.ids.begin());
  }
  CHECK(s.matches_cpu(live));
}

TEST_CASE("packed lengths that decrease are not taken for padding") {
  for (const std::int64_t last : {std::int64_t{0}, std::int64_t{-1}, INT64_MIN}) {
    Ids lengths(40, 0);
    lengths[38] = 3;
    lengths[39] = last;
    const DeviceCopy d_lengths(lengths);
    Step s(3);
    CHECK(s.run({yarn, Positions::packed({d_lengths.at(lengths.data()), 40})}) ==
          cuda::bad_position);
    CHECK((s.skipped(0) && s.skipped(2)));
  }
}

TEST_CASE("bad packed lengths and bad left padding are refused wherever the fault lies") {
  Ids long_list(200, 3);
  long_list[0] = 0;
  long_list[170] = 2;
  for (const Ids& lengths : {Ids{0, 2, 1}, Ids{0, 2, 1, 3}, Ids{0, 1, 100}, Ids{1, 3}, long_list}) {
    const DeviceCopy d_lengths(lengths);
    const Integers list(d_lengths.at(lengths.data()), std::ssize(lengths));
    CHECK(Step(3).run({yarn, Positions::packed(list)}) == cuda::bad_position);
  }
  Step s(3);
  s.ids[0] = -1;
  CHECK(s.run({yarn, Positions::left_padded({s.d_ids.at(s.ids.data()), 1})}) == cuda::bad_position);
}

TEST_CASE("a graph captures a position on the host only if that is meant") {
  Step s(2);
  const auto x = thd(s.d_qkv.at(s.qkv.view<__half>().data), 1, 1, 128);
  const Integers list(s.d_ids.at(s.ids.data()), 1);
  cudaStream_t stream{};
  cudaGraph_t graph{};
  must(cudaStreamCreate(&stream));
  cuda::Launch launch = s.launch(stream);
  REQUIRE_OK(cuda::apply(launch, yarn, Positions::start(7), x));
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK_REFUSED(invalid_argument, "repeat Positions::start",
                cuda::apply(launch, yarn, Positions::start(7), x));
  CHECK_REFUSED(invalid_argument, "repeat first_column",
                cuda::apply(launch, yarn, Positions::left_padded(list), x));
  CHECK_REFUSED(invalid_argument, "repeat first_column",
                cuda::apply(launch, yarn, Positions::axes({s.d_ids.at(s.ids.data()), 2}, 1, 1), x));
  CHECK_REFUSED(invalid_argument, "repeat the delta", cuda::shift(launch, yarn, 7, x));
  REQUIRE_OK(cuda::apply(launch, yarn, Positions::offsets(list), x));
  REQUIRE_OK(cuda::shift(launch, yarn, list, x));
  launch.fixed_positions = true;
  REQUIRE_OK(cuda::apply(launch, yarn, Positions::start(7), x));
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphDestroy(graph));
  must(cudaStreamDestroy(stream));
}

TEST_CASE("dependent launches in a row see each other's results", "[quick]") {
  Step s(9);
  Tensor x(DType::f16, dense(1, 9, 22, 128), 4);
  Tensor cpu = x;
  const DeviceCopy d_x(x.bytes);
  const auto heads = [](__half* data) { return thd(data, 9, 22, 128); };
  cuda::Launch launch = s.launch();
  launch.dependent_launch = true;
  for (int i = 0; i < 20; ++i) {
    REQUIRE_OK(cuda::apply(launch, yarn, s.device_ids(), heads(d_x.at(x.view<__half>().data))));
    REQUIRE_OK(kernels::apply(yarn, Positions::ids(s.ids), heads(cpu.view<__half>().data)));
  }
  d_x.download();
  require_fma();
  CHECK(x.bytes == cpu.bytes);
}

TEST_CASE("a graph replays with other positions and slots") {
  Step s(4);
  cudaStream_t stream{};
  cudaGraph_t graph{};
  cudaGraphExec_t runnable{};
  must(cudaStreamCreate(&stream));
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  REQUIRE_OK(s.queue({Plan(yarn), s.device_ids()}, stream));  // the plan is gone before it runs
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&runnable, graph, 0));
  const Tensor qkv = s.qkv;
  const Tensor cache = s.cache;
  for (int replay = 0; replay < 3; ++replay) {
    std::copy(qkv.bytes.begin(), qkv.bytes.end(), s.qkv.bytes.begin());
    std::copy(cache.bytes.begin(), cache.bytes.end(), s.cache.bytes.begin());
    for (std::int64_t& id : s.ids) id += 1000;
    for (std::int64_t& slot : s.slots) slot += 100;
    s.upload();
    must(cudaDeviceSynchronize());
    must(cudaGraphLaunch(runnable, stream));
    s.download();
    CHECK(s.matches_cpu());
  }
  must(cudaGraphExecDestroy(runnable));
  must(cudaGraphDestroy(graph));
  must(cudaStreamDestroy(stream));
}

TEST_CASE("a bad value on the device skips its token and sets a refusal") {
  const Plan plans[] = {yarn, *make_plan(scaled(128, 4))};
  const auto check = [](unsigned refusal, auto spoil, auto angles_of) {
    Step s(3);
    spoil(s);
    CHECK(s.run(angles_of(s)) == refusal);
    CHECK((!s.skipped(0) && s.skipped(1)));
  };
  const auto by_ids = [](Step& s) { return ropekit::Angles(yarn, s.device_ids()); };
  for (const std::int64_t bad : {ropekit::max_position + 1, INT64_MAX, INT64_MIN}) {
    check(
        cuda::bad_position, [&](Step& s) { s.ids[1] = bad; }, by_ids);
  }
  for (const std::int64_t bad : {std::int64_t{1024}, std::int64_t{1} << 32, INT64_MAX}) {
    check(
        cuda::bad_slot, [&](Step& s) { s.slots[1] = bad; }, by_ids);
  }
  Ids list(3);
  const DeviceCopy d_list(list);
  const Integers on_device(d_list.at(list.data()), 3);
  const auto holding = [&](std::int64_t second) {
    list[1] = second;
    d_list.upload();
    return [](Step&) {};
  };
  const auto by_index = [&](Step& s) { return ropekit::Angles(plans, on_device, s.device_ids()); };
  check(cuda::bad_plan_index, holding(2), by_index);
  check(cuda::bad_plan_index, holding(-1), by_index);
  check(cuda::bad_position, holding(1), by_index);  // that plan ends at 4096

  Step s(3);
  const Tensor before = s.cache;
  s.scales[1] = std::nanf("");
  CHECK(s.run(by_ids(s)) == cuda::bad_scale);
  const auto kept = [&](int head) {
    for (int d = 0; d < 128; ++d) {
      if (s.cache.bits({0, 5, head}, d) != before.bits({0, 5, head}, d)) return false;
    }
    return true;
  };
  CHECK((!kept(0) && kept(1)));
}

TEST_CASE("a layer has the CPU's bits, and its scale skips a token at a negative position") {
  using ropekit::Norm;
  for (const bool after : {false, true}) {
    ropekit::Attention layer{ropekit::LayerKind::full, 22, 2, 128};
    layer.query_norm = {Norm::Kind::rms, 1e-6, Norm::Weights::shared};
    layer.query_norm.after_rotation = after;
    layer.query_scale = {.beta = 0.1, .period = 8192};
    layer.plan_origin = yarn.origin;
    const auto query = [&](__nv_bfloat16* x, const __nv_bfloat16* weights) {
      return as_query(thd(x, 3, 22, 128), layer, std::span(weights, 128));
    };
    Step cpu(3);
    REQUIRE_OK(kernels::apply(
        yarn, Positions::ids(cpu.ids),
        query(cpu.qkv.view<__nv_bfloat16>().data, cpu.weight.view<__nv_bfloat16>().data)));
    Step s(3);
    s.ids[1] = -1;
    s.upload();
    const auto q = query(s.d_qkv.at(s.qkv.view<__nv_bfloat16>().data),
                         s.d_weight.at(s.weight.view<__nv_bfloat16>().data));
    CHECK_REFUSED(invalid_argument, "another spec",
                  cuda::apply(s.launch(), plan_of(plain(128)), s.device_ids(), q));
    REQUIRE_OK(cuda::apply<yarn>(s.launch(), s.device_ids(), q));
    s.download();
    CHECK((s.refusals[0] == cuda::bad_position && s.skipped(1)));
    require_fma();
    for_each_head(s.qkv.layout,
                  [&](Index i) { CHECK((i.t == 1 || s.qkv.head(i) == cpu.qkv.head(i))); });
  }
}

TEST_CASE("what CUDA leaves out is refused by name") {
  Step s(1);
  const auto x = thd(s.d_qkv.at(s.qkv.view<__half>().data), 1, 1, 128);
  const auto with = [&](const ropekit::Angles& angles) {
    return cuda::apply(s.launch(), angles, x);
  };
  const Positions first = Positions::start(0);
  Spec spec = plain(128);
  spec.numerics = ropekit::Numerics::transformers;
  CHECK_REFUSED(unsupported, "only exact numerics", with({plan_of(spec), first}));
  std::vector<float> memory(128);
  CHECK_REFUSED(unsupported, "no Rotation",
                with(*kernels::make_rotation(yarn, first, 1, 1, memory)));
  CHECK_REFUSED(unsupported, "or Table",
                with({yarn, ropekit::vllm_table<float>(memory, 1), first}));
  s.ids[0] = cuda::max_plans - 1;
  s.upload();
  const Integers index(s.d_ids.at(s.ids.data()), 1);
  std::vector<Plan> plans(cuda::max_plans, yarn);
  REQUIRE_OK(with({plans, index, first}));
  plans.push_back(yarn);
  CHECK_REFUSED(unsupported, "33 plans", with({plans, index, first}));
  const std::vector<Plan> wide(17, plan_of(plain(256)));  // 16 of them have 2048 pairs
  const auto no_heads = thd(x.data, 1, 0, 256);
  REQUIRE_OK(cuda::apply(s.launch(), {std::span(wide).first(16), index, first}, no_heads));
  CHECK_REFUSED(unsupported, "2048 pairs", cuda::apply(s.launch(), {wide, index, first}, no_heads));
  const auto many_heads = [&](std::int64_t heads) {
    return cuda::apply(s.launch(), yarn, first, thd(x.data, 0, heads, 128));
  };
  REQUIRE_OK(many_heads(1 << 19));
  CHECK_REFUSED(unsupported, "2^19 heads", many_heads((1 << 19) + 1));
  plans[0].inv_freq[0] = 0.5;
  CHECK_REFUSED(invalid_argument, "plan_from_fields", with({plans[0], first}));
  CHECK_REFUSED(invalid_argument, "has head_dim 128; the plan has 8",
                with({plan_of(plain(8)), first}));
  CHECK_REFUSED(invalid_argument, "no word for refusals", cuda::apply({}, yarn, first, x));
  auto* const odd = reinterpret_cast<__half*>(reinterpret_cast<char*>(x.data) + 1);
  CHECK_REFUSED(invalid_argument, "not aligned",
                cuda::apply(s.launch(), yarn, first, thd(odd, 1, 1, 128)));
  CHECK_REFUSED(unsupported, "2^31 tokens",
                cuda::shift(s.launch(), yarn, 1, thd(x.data, 1LL << 31, 1, 128)));
  const ropekit::RmsNormOf<void> whole{.size = 257L * 128, .epsilon = 1, .whole_projection = true};
  CHECK_REFUSED(unsupported, "CUDA takes 256",
                cuda::apply(s.launch(), yarn, first, normed(thd(x.data, 1, 257, 128), whole)));
#ifndef __CUDACC__
  emulator::refuse_next_launch();
  CHECK_REFUSED(device, "the launch failed", with({yarn, first}));
#endif
  s.download();
  CHECK(s.refusals[0] == 0);
}

struct Probe {
  cuda::DevicePlan<64> plan;
  cuda::CosSin* out;
};

__global__ void probe(const __grid_constant__ Probe given) {
  given.out[threadIdx.x] = cuda::cos_sin(given.plan, static_cast<int>(threadIdx.x), 16'000'000);
}

TEST_CASE("cos_sin gives the true angle, with the same bits on the host and the device") {
  constexpr cuda::DevicePlan<64> compact = cuda::device_plan<64>(yarn).value();
  CHECK_REFUSED(invalid_argument, "use device_plan<64>", cuda::device_plan<32>(yarn));
  std::vector<cuda::CosSin> got(64);
  const DeviceCopy d_got(got);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(1);
  config.blockDim = dim3(64);
  must(cudaLaunchKernelEx(&config, probe, Probe{compact, d_got.at(got.data())}));
  d_got.download();
  const Reference reference(scaled(128, 3));
  WorstError worst;
  for (std::size_t pair = 0; pair < 64; ++pair) {
    const cuda::CosSin on_host = cuda::cos_sin(compact, static_cast<int>(pair), 16'000'000);
    CHECK((on_host.cos == got[pair].cos && on_host.sin == got[pair].sin));
    worst.add(got[pair].cos / reference.gain - std::cos(16e6L * reference.inv_freq[pair]));
    worst.add(got[pair].sin / reference.gain - std::sin(16e6L * reference.inv_freq[pair]));
  }
  CHECK(worst.value() <= 1.5e-7);
}

}  // namespace
}  // namespace test
