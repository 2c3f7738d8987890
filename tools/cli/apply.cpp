// `ropekit apply`.
#include "ropekit/kernels/apply.hpp"

#include <algorithm>
#include <cstring>

#include "commands.hpp"
#include "heads.hpp"
#include "text.hpp"

namespace ropekit::cli {
namespace {

template <class Element>
Status rotate_as(const Plan& plan, const Positions& positions, const Heads& heads) {
  // Kernels need no alignment.
  auto* const data = reinterpret_cast<Element*>(heads.tensor->bytes.data());
  return ropekit::apply(plan, positions, View<Element>{data, heads.layout});
}

Status rotate_doubles(const Plan& plan, const Inputs& inputs, const Heads& heads) {
  if (inputs.axes != 1 && inputs.axes != plan.axis_count) {
    return bad_argument("positions has {} axes; the plan takes {}", inputs.axes, plan.axis_count);
  }
  const auto stride = static_cast<std::size_t>(inputs.axes == 1 ? 0 : heads.tokens());
  std::vector<double> head(static_cast<std::size_t>(plan.head_dim));
  for (std::int64_t i = 0; i < heads.tokens() * heads.layout.heads; ++i) {
    const std::int64_t token = i / heads.layout.heads;
    char* const bytes = heads.head_at(token, i % heads.layout.heads);
    std::memcpy(head.data(), bytes, head.size() * sizeof(double));
    rotate_in_double(plan, inputs.positions.data() + token, stride, head.data());
    std::memcpy(bytes, head.data(), head.size() * sizeof(double));
  }
  return {};
}

Status rotate(const Plan& plan, const Inputs& inputs, const Heads& heads) {
  if (plan.rotary_dim == 0) return {};
  if (heads.tensor->dtype == "F64") return rotate_doubles(plan, inputs, heads);
  const std::vector<std::int64_t> ids(inputs.positions.begin(), inputs.positions.end());
  const Positions positions = std::equal(ids.begin(), ids.end(), inputs.positions.begin())
                                  ? Positions::axes(ids, inputs.axes)
                                  : Positions::fractional(inputs.positions, inputs.axes);
  if (heads.tensor->dtype == "F32") return rotate_as<float>(plan, positions, heads);
  if (heads.tensor->dtype == "F16") return rotate_as<Float16>(plan, positions, heads);
  return rotate_as<BFloat16>(plan, positions, heads);
}

// Tensors that look like Q or K, by name or by shape.
void warn_of_unrotated(const TensorFile& file, const std::vector<std::string>& rotated) {
  const std::vector<std::int64_t>& q = file.find(rotated[0])->shape;
  std::string names;
  for (const auto& [name, tensor] : file.tensors()) {
    if (std::count(rotated.begin(), rotated.end(), name) > 0 ||
        has_word(name, "v xv value values rotated short")) {
      continue;
    }
    const bool has_heads = tensor.shape.size() == q.size() && q.size() >= 3 &&
                           tensor.shape[0] == q[0] && tensor.shape.back() == q.back();
    if (has_heads || has_word(name, "q k xq xk query queries key keys")) {
      names += (names.empty() ? "\"" : ", \"") + name + '"';
    }
  }
  if (names.empty()) return;
  warn("only the tensors of --q and --k are rotated, not " + printable(names, 200));
}

}  // namespace

Result<Output> run_apply(const Model& model, const Arguments& arguments) {
  TensorFile file;
  ROPEKIT_TRY(read_tensors(arguments, file));
  std::vector<std::string> names{arguments.q.empty() ? "q" : arguments.q};
  if (!arguments.k.empty() || (file.find("k") && names[0] != "k")) {
    names.push_back(arguments.k.empty() ? "k" : arguments.k);
    if (names[0] == names[1]) return bad_argument("--q and --k name one tensor");
  }
  const auto positions = positions_name(file, arguments);
  ROPEKIT_TRY(positions);
  const auto shape = model.layer(arguments.layer.value_or(0));
  ROPEKIT_TRY(shape);
  const auto inputs = find_inputs(file, names, *positions, *shape, false, arguments);
  ROPEKIT_TRY(inputs);
  const auto plan = choose_plan(model, arguments, inputs->length);
  ROPEKIT_TRY(plan);
  for (const Heads& heads : inputs->tensors) ROPEKIT_TRY(rotate(*plan, *inputs, heads));
  warn_of_unrotated(file, names);
  ROPEKIT_TRY(file.write(arguments.output));
  return Output{};
}

}  // namespace ropekit::cli
