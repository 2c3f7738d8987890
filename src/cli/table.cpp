// `ropekit table`.
#include "commands.hpp"
#include "describe.hpp"
#include "messages.hpp"
#include "outputs.hpp"
#include "ropekit/dispatch.hpp"

namespace ropekit::cli {

Result<Output> run_table(const Model& model, const Arguments& arguments) {
  constexpr std::int64_t max_floats = std::int64_t{1} << 30;
  const std::int64_t rows = arguments.rows;
  const Result<int> layer = required_layer(model, arguments);
  ROPEKIT_TRY(layer);
  const auto plan = choose_plan(model, *layer, arguments, rows);
  ROPEKIT_TRY(plan);
  if (plan->rotary_dim == 0) {
    return bad_argument("{} rotates nothing, so it has no table", layer_title(*layer));
  }
  const bool is_vllm = arguments.layout.empty() || arguments.layout == "vllm";
  const bool is_onnx = arguments.layout == "onnx";
  const std::int64_t width = is_onnx ? plan->rotary_dim / 2 : plan->rotary_dim;
  if (rows * width * (is_vllm ? 1 : 2) > max_floats) {
    return bad_argument("{} rows of {} are over the limit of 4 GiB", rows, width);
  }
  std::vector<float> cos(static_cast<std::size_t>(rows * width));
  std::vector<float> sin(is_vllm ? 0 : cos.size());
  const Table<float> table = is_vllm   ? vllm_table<float>(cos, rows)
                             : is_onnx ? onnx_table<float>(cos, sin, rows)
                                       : transformers_table<float>(cos, sin, rows);
  ROPEKIT_TRY(dispatch::fill_table(*plan, Positions::start(0), table));

  const auto tensor = [&](std::vector<float>& values) {
    return safetensors::Tensor{
        "F32",
        {rows, width},
        {reinterpret_cast<char*>(values.data()), values.size() * sizeof(float)}};
  };
  std::map<std::string, safetensors::Tensor> tensors;
  tensors[is_vllm ? "cos_sin_cache" : is_onnx ? "cos_cache" : "cos"] = tensor(cos);
  if (!is_vllm) tensors[is_onnx ? "sin_cache" : "sin"] = tensor(sin);
  ROPEKIT_TRY(write_made_tensors(
      arguments, {"cos_sin_cache", "cos_cache", "sin_cache", "cos", "sin"}, tensors,
      {{"pairing", name_of(plan->pairing)}, {"fingerprint", hex(fingerprint(*plan))}}));
  return Output{};
}

}  // namespace ropekit::cli
