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
  run_with<AnyAngles>(call, kernels, part);
}

Status check_any_values(const Call& call) { return check_values<AnyAngles, CallTraits{}>(call); }

// One copy of the checks of shapes serves every kind of angles.
Status check(const Call& call) {
  ROPEKIT_TRY(check_shapes<CallTraits{}>(call.angles.kind, call));
  return check_any_values(call);
}

}  // namespace

constinit const Kernels ROPEKIT_KERNELS{.name = isa_name,
                                        .check = check,
                                        .check_values = check_any_values,
                                        .run = run,
                                        .make_rotation = store_any_angles,
                                        .fill_table = write_table};

}  // namespace ropekit::detail
