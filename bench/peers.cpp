// Checks that each peer computes what ropekit does, and registers its benchmarks.
#include <cmath>
#include <sstream>
#include <vector>

#include "agreement.hpp"
#include "support/worst.hpp"
#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::DType;

template <class T>
void rotate(const Workload& w, const ropekit::Spec& spec, T* data, std::int64_t heads) {
  ropekit::apply(*ropekit::make_plan(spec), ropekit::Positions::start(w.first_position),
                 ropekit::thd(data, w.tokens, heads, w.heads.width))
      .value();
}

template <class T>
bool agrees(const Peer& peer, Workload w, bool in_place) {
  w.tokens = 32;
  void* in = buffer(Buffer::input, w.dtype, w.elements());
  void* out = in_place ? in : buffer(Buffer::output, w.dtype, w.elements());
  std::vector<T> ours(static_cast<T*>(in), static_cast<T*>(in) + w.elements());
  if (peer.takes_q_and_k_apart) {
    rotate(w, plain_spec(w), ours.data(), w.heads.q);
    rotate(w, plain_spec(w), ours.data() + w.q_elements(), w.heads.k);
  } else {
    rotate(w, plain_spec(w), ours.data(), w.heads.all());
  }
  peer.prepare(w, in, out)();
  // ggml's float32 angles drift by 1e-7 radians a position; 16-bit types round tables and results.
  const double in_bf16 = peer.truncates_bf16 ? 1.6e-2 : 8e-3;
  const double tolerance = w.dtype == DType::f32 ? 2e-5 : w.dtype == DType::f16 ? 3e-3 : in_bf16;
  return matches_ropekit(w.name(peer.name), values_of(out, w.dtype, w.elements()),
                         values_of(ours.data(), w.dtype, w.elements()), {.absolute = tolerance});
}

// The largest error in float32 against long double, over the 256 positions below each length.
void report_errors(const std::string& name, const decltype(Peer::prepare)& prepare) {
  std::ostringstream errors;
  for (const std::int64_t length : {1 << 12, 1 << 14, 1 << 17, 1 << 20}) {
    const Workload w{DType::f32, ropekit::Pairing::half, 256, llama_heads, length - 256};
    const auto* x = static_cast<float*>(buffer(Buffer::input, w.dtype, w.elements()));
    auto* y = static_cast<float*>(buffer(Buffer::output, w.dtype, w.elements()));
    prepare(w, y, y)();
    test::WorstError worst;
    constexpr int pairs = llama_heads.width / 2;
    for (std::int64_t t = 0; t < w.tokens; ++t) {
      for (int i = 0; i < pairs; ++i) {
        const std::int64_t at = t * w.heads.all() * w.heads.width + i;
        const long double angle = (w.first_position + t) * std::pow(theta, -1.0L * i / pairs);
        const long double ideal = x[at] * std::cos(angle) - x[at + pairs] * std::sin(angle);
        worst.add(y[at] - ideal);
      }
    }
    errors << length << ":" << worst.value() << " ";
  }
  benchmark::AddCustomContext("error/" + name, errors.str());
}

template <class T>
bool add_checked(const Peer& peer, const Workload& w, bool in_place) {
  add(w.name(peer.name + std::string(in_place ? "" : "-copy")), w.bytes(), [=] {
    void* in = buffer(Buffer::input, w.dtype, w.elements());
    return peer.prepare(w, in, in_place ? in : buffer(Buffer::output, w.dtype, w.elements()));
  });
  // The check has a length of its own, so one of the lengths is enough to ask for it.
  return w.tokens != 1 || agrees<T>(peer, w, in_place);
}

}  // namespace

bool add_peers() {
  report_errors("ropekit", [](const Workload& w, void* in, void* /*out*/) {
    return [=] { rotate(w, plain_spec(w), static_cast<float*>(in), w.heads.all()); };
  });
  report_errors("float32 angles", [](const Workload& w, void* in, void* /*out*/) {
    ropekit::Spec spec = plain_spec(w);
    spec.numerics = ropekit::Numerics::transformers;
    return [=] { rotate(w, spec, static_cast<float*>(in), w.heads.all()); };
  });
  bool all_agree = true;
  for (const Peer& peer : {ggml_peer(), onnxruntime_peer(), vllm_peer()}) {
    benchmark::AddCustomContext(peer.name, peer.prepare ? peer.version : "skipped: not installed");
    if (!peer.prepare) continue;
    // A peer that is handed ropekit's table has no error of its own to show.
    if (!peer.takes_table) report_errors(peer.name, peer.prepare);
    for (const Heads& heads : peer_shapes) {
      for_each_workload(heads, [&]<class T>(T, const Workload& w) {
        if (w.dtype == DType::bf16 && !peer.has_bf16) return;
        all_agree = add_checked<T>(peer, w, true) && all_agree;
        if (peer.is_only_in_place || heads != llama_heads) return;
        all_agree = add_checked<T>(peer, w, false) && all_agree;
      });
    }
  }
  return all_agree;
}

}  // namespace bench
