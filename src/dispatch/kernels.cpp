// Compiled once for each instruction set, with ROPEKIT_KERNELS as the name of its table.
#include "kernels.hpp"

#include "ropekit/cpu/apply.hpp"

namespace ropekit::detail {
namespace {

template <DType In, DType Out, bool Normed>
BoundKernel bind_types(const TensorArgs& tensor, const RotaryArgs& rotary) {
  if constexpr (In == Out) {
    if (!tensor.has_output && tensor.rotary_dims != RotaryDims::none) {
      return bind<RunTimePlan, StaticTensor{In, Out, Target::in_place, Normed}>(tensor, rotary);
    }
  }
  return tensor.rotary_dims == RotaryDims::none
             ? bind<RunTimePlan, StaticTensor{In, Out, Target::elsewhere, Normed, false}>(tensor,
                                                                                          rotary)
             : bind<RunTimePlan, StaticTensor{In, Out, Target::elsewhere, Normed, true}>(tensor,
                                                                                         rotary);
}

void run(const Call& call, Part part) {
  BoundKernel kernels[max_tensors];
  for (int i = 0; i < call.count; ++i) {
    const TensorArgs& tensor = *call.tensors[i];
    if (is_normed_after_rotation(tensor, call.angles.rotary)) {
      kernels[i] = bind_norm_after_rotation<RunTimePlan>(InputTypes{}, OutputTypes{}, tensor,
                                                         call.angles.rotary);
      continue;
    }
    with_type(InputTypes{}, tensor.in_type, [&]<DType In>() {
      with_type(OutputTypes{}, tensor.out_type, [&]<DType Out>() {
        kernels[i] = has_factors(tensor) ? bind_types<In, Out, true>(tensor, call.angles.rotary)
                                         : bind_types<In, Out, false>(tensor, call.angles.rotary);
      });
    });
  }
  run_call<AnyAngles>(call, kernels, part);
}

ROPEKIT_EACH_TOKEN bool try_short_cut(const AngleSource& angles, const DenseToken* tokens,
                                      int count) {
  return rotate_one_token<AnyAngles, RunTimePlan, StaticCall{}>(InputTypes{}, angles, tokens,
                                                                count);
}

Status check_any_values(const Call& call) { return check_values<AnyAngles, StaticCall{}>(call); }

}  // namespace

constinit const Kernels ROPEKIT_KERNELS{.name = isa_name,
                                        .rotate_one_token = try_short_cut,
                                        .check = check_call<AnyAngles, StaticCall{}>,
                                        .check_values = check_any_values,
                                        .run = run,
                                        .make_rotation = store_any_angles,
                                        .fill_table = write_table};

}  // namespace ropekit::detail
