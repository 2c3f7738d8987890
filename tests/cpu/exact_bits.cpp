// Pins the output bits of every scheme, type, pairing and numerics, and of the fused paths.
//   exact_bits verify FILE   compares this machine's instruction sets with FILE
//   exact_bits record FILE   rewrites FILE; needs x86-64 with AVX2, for both kinds of target
// All targets with FMA share one column of hashes, and those without share the other.
#include <fstream>
#include <iostream>
#include <map>
#include <string>

#include "ropekit/dispatch.hpp"
#include "ropekit/plan/plan.hpp"
#include "ropekit/plan/transition.hpp"
#include "support/specs.hpp"
#include "support/tensor.hpp"

namespace {

using namespace ropekit;
using Hashes = std::map<std::string, std::uint64_t>;

void add(detail::Hash& hash, const test::Tensor& tensor) {
  for (const unsigned char byte : tensor.bytes) hash.add(int{byte});
}

void add_outputs(detail::Hash& hash, const Spec& spec, DType type) {
  const Plan plan = pinned(test::plan_of(spec));
  hash.add(fingerprint(plan));
  test::Random random(1);
  std::vector<std::int64_t> ids;
  ids.reserve(8 * static_cast<std::size_t>(plan.axis_count));
  for (int i = 0; i < 8 * plan.axis_count; ++i) {
    const std::int64_t limit = max_position >> (i % 8 * 4);
    ids.push_back(random.between(-limit, limit));
  }
  const Positions positions = Positions::axes(ids, plan.axis_count);
  std::vector<float> weight(static_cast<std::size_t>(spec.head_dim));
  for (float& w : weight) w = random.unit();
  const RmsNorm norm{weight.data(), spec.head_dim, 1e-6F, true};
  test::Tensor x(type, test::dense(1, 8, 2, spec.head_dim), 2);
  test::Tensor wide(DType::f32, x.layout, 3);
  const auto step = [&](const Status& status) {
    status.value();
    add(hash, x);
  };
  x.visit([&](auto view) {
    step(dispatch::apply(plan, positions, view));
    if (spec.numerics != Numerics::exact) return;
    step(dispatch::shift(plan, -12345, view));
    step(dispatch::apply(*inverse(plan), positions, view));
    step(dispatch::apply(plan, positions, normed(view, norm)));
    step(dispatch::apply(plan, positions, into(normed(wide.view(), norm), view)));
  });
}

// Each way to a cache of another type, with each form of norm.
std::uint64_t hash_step(DType type) {
  detail::Hash hash;
  for (const int width : {128, 76}) {
    const Plan plan =
        test::plan_of(test::scaled(width, 3, width == 76 ? Pairing::adjacent : Pairing::half));
    test::Tensor x(type, test::dense(1, 3, 2, width), 1);
    test::Tensor weights(DType::bf16, test::dense(1, 1, 2, width), 2);
    test::Tensor out(DType::f32, x.layout, 3);  // with room for any type
    test::Tensor scales(DType::f32, test::dense(1, 3, 2, 1), 4);
    const BFloat16* weight = weights.view<BFloat16>().data;
    const auto step = [&](const auto& tensor) {
      dispatch::apply(plan, Positions::start(99'999), tensor).value();
      add(hash, out);
      add(hash, scales);
    };
    x.visit([&](auto view) {
      step(into(normed(view, RmsNormOf<BFloat16>{weight, width, 1e-6F}),
                scaled(out.view<Float8E4M3>(), 0.013F)));
      step(into(normed(view, RmsNormOf<BFloat16>{weight, 2L * width, 1e-6F, true, true}),
                out.view()));
      step(into(view, scaled(out.view<std::int8_t>(), scales.view())));
      step(into(unrotated(normed(view, RmsNormOf<void>{nullptr, width, 1e-6F})),
                out.view<Float16>()));
    });
  }
  return hash.value;
}

// A layer's norm on either side of the rotation, and Q's scale with and without one.
std::uint64_t hash_layer(DType type) {
  detail::Hash hash;
  const std::int64_t ids[] = {5, 8191, 1'000'000};
  for (int form = 0; form < 16; ++form) {
    Spec spec = test::scaled(128, 3, form < 8 ? Pairing::half : Pairing::adjacent);
    spec.rotary_dim = form % 3 == 0 ? 128 : 76;
    Attention layer{.kind = LayerKind::full, .query_heads = 2, .head_dim = 128};
    layer.query_scale = {.beta = 0.1, .period = 8192, .offset = 1};
    const bool has_norm = form % 8 < 6;
    if (has_norm) layer.query_norm = {Norm::Kind::rms, 1e-6, Norm::Weights::per_head};
    layer.query_norm.after_rotation = form % 2 == 1;
    layer.query_norm.whole_projection = form % 4 >= 2;
    test::Tensor x(type, test::dense(1, 3, 2, 128), 1);
    test::Tensor stored(DType::bf16, test::dense(1, 1, 2, 128), 2);
    const std::span weights(stored.view<BFloat16>().data, has_norm ? 256 : 0);
    x.visit([&](auto view) {
      dispatch::apply(test::plan_of(spec), Positions::ids(ids), as_query(view, layer, weights))
          .value();
    });
    add(hash, x);
  }
  return hash.value;
}

Hashes hash_outputs() {
  Hashes hashes;
  for (const DType type : {DType::f32, DType::f16, DType::bf16}) {
    hashes[std::string("step/") + test::name_of(type) + "/exact"] = hash_step(type);
    hashes[std::string("layer/") + test::name_of(type) + "/exact"] = hash_layer(type);
  }
  for (int which = 0; which < test::scheme_count; ++which) {
    for (const DType type : {DType::f32, DType::f16, DType::bf16}) {
      for (const Numerics numerics : {Numerics::exact, Numerics::transformers}) {
        detail::Hash hash;
        int layout = which;
        for (const Pairing pairing : {Pairing::half, Pairing::adjacent}) {
          for (const int width : {128, 76}) {
            Spec spec = test::scaled(width, which, pairing);
            spec.axes = test::axis_layout(layout++ % test::axis_layout_count, width / 2);
            spec.head_dim = 128;
            spec.rotary_dim = width;
            spec.numerics = numerics;
            add_outputs(hash, spec, type);
          }
        }
        hashes[std::string(test::scheme_names.at(static_cast<std::size_t>(which))) + "/" +
               test::name_of(type) + (numerics == Numerics::exact ? "/exact" : "/transformers")] =
            hash.value;
      }
    }
  }
  return hashes;
}

int record(const char* path) {
  dispatch::use_instruction_set("avx2").value();
  const Hashes fused = hash_outputs();
  dispatch::use_instruction_set("sse2").value();
  const Hashes unfused = hash_outputs();
  std::ofstream file(path);
  file << "# scheme/type/numerics, the hash with FMA, the hash without\n" << std::hex;
  for (const auto& [name, hash] : fused)
    file << name << ' ' << hash << ' ' << unfused.at(name) << '\n';
  return file.flush() ? 0 : 1;
}

int verify(const char* path) {
  std::ifstream file(path);
  std::string name;
  std::getline(file, name);
  Hashes recorded[2];
  while (file >> name) file >> std::hex >> recorded[0][name] >> recorded[1][name];
  int runs = 0;
  int failures = 0;
  for (const std::string isa : {"sse2", "avx2", "avx512", "neon", "cuda", "portable"}) {
    if (!dispatch::use_instruction_set(isa.c_str())) continue;
    Hashes want = recorded[isa == "sse2" || isa == "portable" ? 1 : 0];  // WebAssembly has no FMA
    Hashes got = hash_outputs();
    for (Hashes* hashes : {&want, &got}) {  // CUDA has only exact numerics
      std::erase_if(*hashes,
                    [&](auto& line) { return isa == "cuda" && !line.first.ends_with("/exact"); });
    }
    for (const auto& [key, hash] : got) {
      if (!want.contains(key) || want.at(key) != hash) std::cout << "moved: " << key << '\n';
    }
    std::cout << isa << (got == want ? ": same bits\n" : ": DIFFERENT bits\n");
    failures += got == want ? 0 : 1;
    ++runs;
  }
  return runs == 0 ? 77 : failures;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc == 3 ? argv[1] : "";
  if (mode == "record") return record(argv[2]);
  if (mode == "verify") return verify(argv[2]);
  std::cerr << "usage: exact_bits record|verify FILE\n";
  return 2;
}
