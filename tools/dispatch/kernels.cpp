// Compiled once for each instruction set, with ROPEKIT_KERNELS as the name of its table.
#include "kernels.hpp"

#include "ropekit/kernels/rotation.hpp"
#include "ropekit/kernels/shift.hpp"

namespace ropekit::detail {
namespace {

template <DType In, DType Out>
HeadsKernel kernel_with_types(const Task& task, const Window& window) {
  return task.has_norm ? kernel_for<Operand<In, Out, true, Target::elsewhere>>(window)
                       : kernel_for<Operand<In, Out, false, Target::elsewhere>>(window);
}

HeadsKernel kernel_of(const Task& task, const Window& window) {
  using enum DType;
  if (task.in_type == f16) return kernel_with_types<f16, f16>(task, window);
  if (task.in_type == bf16) return kernel_with_types<bf16, bf16>(task, window);
  if (task.out_type == f16) return kernel_with_types<f32, f16>(task, window);
  if (task.out_type == bf16) return kernel_with_types<f32, bf16>(task, window);
  return kernel_with_types<f32, f32>(task, window);
}

template <class Angles>
Status run_tasks(const Window& window, Angles angles, const Task& q, const Task* k, Part part) {
  const Job keys{k, k == nullptr ? nullptr : kernel_of(*k, window)};
  return run(window, angles, part, {&q, kernel_of(q, window)}, keys);
}

}  // namespace

constinit const Kernels ROPEKIT_KERNELS{
    .name = isa_name,
    .apply =
        [](const Plan& plan, const Positions& positions, const Task& q, const Task* k, Part part) {
          return run_tasks(window_of(plan), PlanAngles(plan, positions.rule()), q, k, part);
        },
    .apply_rotation =
        [](const Rotation& rotation, const Task& q, const Task* k, Part part) {
          return run_tasks(rotation.data().window, StoredAngles{rotation.data()}, q, k, part);
        },
    .shift =
        [](const Plan& plan, const PositionRule& deltas, const Task& keys, Part part) {
          return run_tasks(window_of(plan), PlanAngles(plan, deltas, PlanAngles::Use::shift), keys,
                           nullptr, part);
        },
    .make_rotation = make_rotation,
};

}  // namespace ropekit::detail
