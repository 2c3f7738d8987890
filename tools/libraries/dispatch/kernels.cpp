// Compiled once for each instruction set, with ROPEKIT_KERNELS as the name of its table.
#include "kernels.hpp"

#include "ropekit/interop/table.hpp"
#include "ropekit/kernels/rotation.hpp"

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

// One copy of the checks of shapes serves every kind of angles.
Status check(const Call& call) {
  ROPEKIT_TRY(check_shapes<CallTraits{}>(call.angles.kind, call));
  ROPEKIT_TRY(check_slots_and_scales(call));
  return with_source(call.angles.kind, [&]<class Source>() {
    return Source::check_values(call.angles, call.shape().batch, call.shape().tokens);
  });
}

}  // namespace

constinit const Kernels ROPEKIT_KERNELS{.name = isa_name,
                                        .check = check,
                                        .run = run,
                                        .make_rotation = store_any_angles,
                                        .fill_table = write_table};

}  // namespace ropekit::detail
