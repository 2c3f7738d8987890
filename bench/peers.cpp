// Checks that each peer computes what ropekit does, and registers its benchmarks.
#include <algorithm>
#include <cmath>
#include <sstream>
#include <vector>

#include "support/worst.hpp"
#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::DType;

template <class T>
void rotate(const Workload& w, T* data) {
  ropekit::apply(*ropekit::make_plan(plain_spec(w.pairing)),
                 ropekit::Positions::start(w.first_position),
                 ropekit::thd(data, w.tokens, all_heads, head_dim))
      .value();
}

template <class T>
bool agrees(const Peer& peer, const Workload& w, bool in_place) {
  void* in = buffer(0, w.dtype, w.elements());
  void* out = in_place ? in : buffer(1, w.dtype, w.elements());
  std::vector<T> ours(static_cast<T*>(in), static_cast<T*>(in) + w.elements());
  rotate(w, ours.data());
  peer.prepare(w, in, out)();
  // ggml's float32 angles drift by 1e-7 radians a position; 16-bit types round tables and results.
  const double tolerance = w.dtype == DType::f32 ? 2e-5 : w.dtype == DType::f16 ? 3e-3 : 8e-3;
  for (std::int64_t i = 0; i < w.elements(); ++i) {
    const double difference = element(out, w.dtype, i) - element(ours.data(), w.dtype, i);
    if (!(std::abs(difference) <= tolerance)) {
      std::fprintf(stderr, "error: %s differs from ropekit by %g at element %lld\n",
                   w.name(peer.name).c_str(), difference, static_cast<long long>(i));
      return false;
    }
  }
  return true;
}

// The largest error in float32 against long double, over the 256 positions below each length.
void report_errors(const std::string& name, const decltype(Peer::prepare)& prepare) {
  std::ostringstream errors;
  for (const std::int64_t length : {1 << 12, 1 << 14, 1 << 17, 1 << 20}) {
    const Workload w{DType::f32, ropekit::Pairing::half, 256, length - 256};
    const auto* x = static_cast<float*>(buffer(0, w.dtype, w.elements()));
    auto* y = static_cast<float*>(buffer(1, w.dtype, w.elements()));
    prepare(w, y, y)();
    test::WorstError worst;
    constexpr int pairs = head_dim / 2;
    for (std::int64_t t = 0; t < w.tokens; ++t) {
      for (int i = 0; i < pairs; ++i) {
        const std::int64_t at = t * all_heads * head_dim + i;
        const long double angle = (w.first_position + t) * std::pow(theta, -1.0L * i / pairs);
        const long double ideal = x[at] * std::cos(angle) - x[at + pairs] * std::sin(angle);
        worst.add(y[at] - ideal);
      }
    }
    errors << length << ":" << worst.value() << " ";
  }
  benchmark::AddCustomContext("error/" + name, errors.str());
}

}  // namespace

bool add_peers() {
  report_errors("ropekit", [](const Workload& w, void* in, void* /*out*/) {
    return [=] { rotate(w, static_cast<float*>(in)); };
  });
  report_errors("float32 angles", [](const Workload& w, void* in, void* /*out*/) {
    return [=] {
      ropekit::Spec spec = plain_spec(w.pairing);
      spec.numerics = ropekit::Numerics::transformers;
      ropekit::apply(*ropekit::make_plan(spec), ropekit::Positions::start(w.first_position),
                     ropekit::thd(static_cast<float*>(in), w.tokens, all_heads, head_dim))
          .value();
    };
  });
  bool all_agree = true;
  for (const Peer& peer : {ggml_peer(), onnxruntime_peer()}) {
    benchmark::AddCustomContext(peer.name, peer.prepare ? peer.version : "skipped: not installed");
    if (!peer.prepare) continue;
    report_errors(peer.name, peer.prepare);
    for_each_workload<float, ropekit::Float16, ropekit::BFloat16>(
        token_counts, [&]<class T>(T, const Workload& w) {
          if (w.dtype == DType::bf16 && !peer.has_bf16) return;
          for (const bool in_place : {true, false}) {
            if (w.tokens == 32) all_agree = agrees<T>(peer, w, in_place) && all_agree;
            add(w.name(peer.name + std::string(in_place ? "" : "-copy")), w.bytes(), [=] {
              void* in = buffer(0, w.dtype, w.elements());
              return peer.prepare(w, in, in_place ? in : buffer(1, w.dtype, w.elements()));
            });
          }
        });
  }
  return all_agree;
}

}  // namespace bench
