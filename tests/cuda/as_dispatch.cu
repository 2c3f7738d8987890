// Stands in for ropekit::dispatch, so that the CPU's own tests and checksums run on the CUDA
// kernel. Each tensor is copied to the device, launched and copied back. What CUDA refuses by name,
// and calls in parts, go to the CPU's kernels.
#include <deque>
#include <string_view>

#include "device_copy.hpp"
#include "kernels.hpp"
#include "ropekit/cuda.cuh"

namespace ropekit::detail {
namespace {

class Mirror {
 public:
  template <class T>
  T* bytes(T* host, std::int64_t size) {
    return host == nullptr ? host
                           : copies_.emplace_back(host, static_cast<std::size_t>(size)).at(host);
  }

  template <class T>
  T* view(T* host, const Layout& layout, DType type, bool is_written) {
    Region region{};
    measure("", host, layout, size_of(type), region).value();
    if (region.begin == region.end) return host;
    const test::DeviceCopy& copy =
        copies_.emplace_back(reinterpret_cast<void*>(region.begin), region.end - region.begin);
    if (is_written) written_.push_back(&copy);
    return copy.at(host);
  }

  void list(Integers& host) {
    const void* data = bytes(host.data(), host.size() * host.element_size());
    host = host.element_size() == 4 ? Integers(static_cast<const std::int32_t*>(data), host.size())
                                    : Integers(static_cast<const std::int64_t*>(data), host.size());
  }

  void tensor(TensorArgs& x) {
    x.in = view(x.in, x.in_layout, x.in_type, !x.has_output);
    if (x.has_slots) list(x.slots.list);
    if (x.has_norm) x.norm.weight = bytes(x.norm.weight, x.norm.size * size_of(x.norm.weight_type));
    if (!x.has_output) return;
    x.out.data = view(x.out.data, x.out.layout, x.out_type, true);
    ScaleArgs& scales = x.out.scales;
    scales.data = view(scales.data, scales.layout, DType::f32, !scales.is_list);
  }

  void copy_back() const {
    for (const test::DeviceCopy* copy : written_) copy->download();
  }

 private:
  std::deque<test::DeviceCopy> copies_;
  std::vector<const test::DeviceCopy*> written_;
};

struct Count {
  int launches = 0;
  bool has_device = false;
  ~Count() {
    std::printf("%d launches\n", launches);
    if (launches == 0 && has_device) test::stop("no test reached the CUDA kernel");
  }
} count;

// One pool that holds any test's plans keeps the kernels few enough to compile.
template <StaticTensor Tensor>
void launch_as(const cuda::Launch& launch, const Call& call) {
  const Status queued = gpu::launch_call<gpu::PlanPool<max_pairs, 8>, Tensor>(launch, call);
  if (!queued) test::stop(queued.error().message);
}

void launch_tensor(AngleSource source, TensorArgs tensor) {
  source.has_checked_plan = false;  // The CPU checks less of a plan.
  Mirror mirror;
  mirror.tensor(tensor);
  mirror.list(source.positions.list);
  mirror.list(source.positions.starts);
  if (source.kind == AngleSource::Kind::plan_by_sequence) mirror.list(source.plan_indices);
  unsigned refusals = 0;
  const cuda::Launch launch{.refusals = mirror.view(&refusals, {1, 1, 1, 1}, DType::f32, true)};
  Call call(source);
  call.add(tensor);
  with_type(InputTypes{}, tensor.in_type, [&]<DType In>() {
    if (!tensor.has_output && !tensor.has_layer && !tensor.has_norm) {
      return launch_as<StaticTensor{In, In, Target::in_place}>(launch, call);
    }
    with_type(OutputTypes{}, tensor.out_type, [&]<DType Out>() {
      launch_as<StaticTensor{In, Out, Target::elsewhere, true, true, true}>(launch, call);
    });
  });
  mirror.copy_back();
  if (refusals != 0) test::stop("the kernel refused a token of a call that the CPU takes");
  ++count.launches;
}

void run(const Call& call, Part part) {
  if (part.count != 1 || gpu::check_source(call.angles).error().code == ErrorCode::unsupported) {
    return baseline_kernels.run(call, part);
  }
  for (int i = 0; i < call.count; ++i) launch_tensor(call.angles, *call.tensors[i]);
}

}  // namespace

const Kernels& active_kernels() noexcept {
  static const Kernels kernels = [] {
    test::require_device();
    count.has_device = true;
    Kernels own = baseline_kernels;
    own.name = "cuda";
    own.rotate_one_token = [](const AngleSource&, const DenseToken*, int) { return false; };
    own.run = run;
    return own;
  }();
  return kernels;
}

}  // namespace ropekit::detail

ropekit::Status ropekit::dispatch::use_instruction_set(const char* name) noexcept {
  if (std::string_view(name) == detail::active_kernels().name) return {};
  return detail::argument_error("there is only cuda");
}
