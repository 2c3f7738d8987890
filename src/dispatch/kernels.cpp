// Compiled once for each instruction set, with ROPEKIT_KERNELS as the name of its table.
#include "kernels.hpp"

#include "ropekit/cpu/apply.hpp"

namespace ropekit::detail {
namespace {

template <DType In, DType Out, bool Normed>
BoundKernel bind_types(const TensorArgs& tensor, const Window& window) {
  if constexpr (In == Out) {
    if (!tensor.has_output && tensor.turning != Turning::none) {
      return bind<RunTimePlan, Handling{In, Out, Target::in_place, Normed}>(tensor, window);
    }
  }
  return tensor.turning == Turning::none
             ? bind<RunTimePlan, Handling{In, Out, Target::elsewhere, Normed, false}>(tensor,
                                                                                      window)
             : bind<RunTimePlan, Handling{In, Out, Target::elsewhere, Normed, true}>(tensor,
                                                                                     window);
}

void run(const Call& call, Part part) {
  BoundKernel kernels[max_tensors];
  for (int i = 0; i < call.count; ++i) {
    const TensorArgs& tensor = *call.tensors[i];
    with_type(InputTypes{}, tensor.in_type, [&]<DType In>() {
      with_type(OutputTypes{}, tensor.out_type, [&]<DType Out>() {
        kernels[i] = tensor.has_norm ? bind_types<In, Out, true>(tensor, call.angles.window)
                                     : bind_types<In, Out, false>(tensor, call.angles.window);
      });
    });
  }
  run_call<AnyAngles>(call, kernels, part);
}

bool try_short_cut(const Call& call, Part part) {
  return rotate_one_token<AnyAngles, RunTimePlan, CallTraits{}>(InputTypes{}, call, part);
}

Status check_any_values(const Call& call) { return check_values<AnyAngles, CallTraits{}>(call); }

}  // namespace

constinit const Kernels ROPEKIT_KERNELS{.name = isa_name,
                                        .rotate_one_token = try_short_cut,
                                        .check = check_call<AnyAngles, CallTraits{}>,
                                        .check_values = check_any_values,
                                        .run = run,
                                        .make_rotation = store_any_angles,
                                        .fill_table = write_table};

}  // namespace ropekit::detail
