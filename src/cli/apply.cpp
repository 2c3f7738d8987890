// `ropekit apply`.
#include <algorithm>
#include <cstring>

#include "commands.hpp"
#include "inputs.hpp"
#include "messages.hpp"
#include "outputs.hpp"
#include "ropekit/dispatch.hpp"

namespace ropekit::cli {
namespace {

template <class Element>
Status rotate_as(const Plan& plan, const Positions& positions, const Heads& heads) {
  // Kernels need no alignment.
  auto* const data = reinterpret_cast<Element*>(heads.tensor->bytes.data());
  return dispatch::apply(plan, positions, View<Element>{data, heads.layout});
}

Status rotate_doubles(const Plan& plan, const Heads& heads) {
  if (heads.axes != 1 && heads.axes != plan.axis_count) {
    return bad_argument("positions has {} axes; the plan takes {}", heads.axes, plan.axis_count);
  }
  const auto stride = static_cast<std::size_t>(heads.axes == 1 ? 0 : heads.tokens());
  std::vector<double> head(static_cast<std::size_t>(plan.head_dim));
  for (std::int64_t i = 0; i < heads.tokens() * heads.layout.heads; ++i) {
    const std::int64_t token = i / heads.layout.heads;
    char* const bytes = heads.head_at(token, i % heads.layout.heads);
    std::memcpy(head.data(), bytes, head.size() * sizeof(double));
    rotate_in_double(plan, heads.positions.data() + token, stride, head.data());
    std::memcpy(bytes, head.data(), head.size() * sizeof(double));
  }
  return {};
}

Status rotate(const Plan& plan, const Heads& heads) {
  if (plan.rotary_dim == 0) return {};
  if (heads.tensor->dtype == "F64") return rotate_doubles(plan, heads);
  const std::vector<std::int64_t> ids(heads.positions.begin(), heads.positions.end());
  const Positions positions = std::equal(ids.begin(), ids.end(), heads.positions.begin())
                                  ? Positions::axes(ids, heads.axes)
                                  : Positions::fractional(heads.positions, heads.axes);
  if (heads.tensor->dtype == "F32") return rotate_as<float>(plan, positions, heads);
  if (heads.tensor->dtype == "F16") return rotate_as<Float16>(plan, positions, heads);
  return rotate_as<BFloat16>(plan, positions, heads);
}

// Those of q and k that the flags name or the file has.
Result<std::vector<std::string>> names_to_rotate(const TensorFile& file,
                                                 const Arguments& arguments) {
  std::vector<std::string> names;
  if (arguments.q != left_out) names.push_back(arguments.q.empty() ? "q" : arguments.q);
  if (arguments.k.empty() && arguments.q != "k") {
    const std::string other = find_lookalike(file, "k", names);
    if (file.find("k")) {
      names.emplace_back("k");
    } else if (!other.empty()) {
      return bad_argument("there is no k, but there is \"{}\"; give --k with its name, or --k none",
                          printable_name(other));
    }
  } else if (!arguments.k.empty() && arguments.k != left_out) {
    names.push_back(arguments.k);
  }
  if (names.empty()) return bad_argument("there is no tensor to rotate");
  if (names.size() == 2 && names[0] == names[1]) return bad_argument("--q and --k name one tensor");
  return names;
}

}  // namespace

Result<Output> run_apply(const Model& model, const Arguments& arguments) {
  const Result<int> layer = required_layer(model, arguments);
  ROPEKIT_TRY(layer);
  TensorFile file;
  ROPEKIT_TRY(read_tensors(arguments, file));
  const auto names = names_to_rotate(file, arguments);
  ROPEKIT_TRY(names);
  const auto positions = positions_name(file, arguments);
  ROPEKIT_TRY(positions);
  std::vector<Wanted> wanted;
  for (const std::string& name : *names) wanted.push_back({name, *positions});
  const auto inputs = find_inputs(file, wanted, model, *layer, arguments);
  ROPEKIT_TRY(inputs);
  const auto plan = choose_plan(model, *layer, arguments, inputs->length);
  ROPEKIT_TRY(plan);
  for (const Heads& heads : inputs->tensors) ROPEKIT_TRY(rotate(*plan, heads));
  ROPEKIT_TRY(write_rotated(arguments, file, names->front()));
  return Output{};
}

}  // namespace ropekit::cli
