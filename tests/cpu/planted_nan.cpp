// Stands in for the run-time choice with kernels that spoil the first float32 of each call.
#include <cmath>

#include "kernels.hpp"

const ropekit::detail::Kernels& ropekit::detail::active_kernels() noexcept {
  static Kernels spoilt = baseline_kernels;
  spoilt.rotate_one_token = [](const AngleSource&, const DenseToken*, int) { return false; };
  spoilt.run = [](const Call& call, Part part) {
    baseline_kernels.run(call, part);
    const TensorArgs& first = *call.tensors[0];
    if (first.in_type == DType::f32)
      *static_cast<float*>(const_cast<void*>(first.in)) = std::nanf("");
  };
  return spoilt;
}
