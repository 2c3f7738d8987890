// `ropekit apply`.
#include "ropekit/kernels/apply.hpp"

#include <algorithm>
#include <cstring>

#include "commands.hpp"
#include "describe.hpp"
#include "ropekit/config/text.hpp"
#include "safetensors.hpp"

namespace ropekit::cli {
namespace {

struct PositionRows {
  std::vector<std::int64_t> ids{};
  std::int64_t tokens = 0;
  int axes = 1;
  std::int64_t length = 0;  // the largest position plus one
};

Error mismatch(const char* name, const safetensors::Tensor& tensor, const std::string& wanted) {
  return detail::argument_error("{} is {} {}; it must be {}", name, tensor.dtype.c_str(),
                                shape_text(tensor).c_str(), wanted.c_str());
}

template <class Integer>
std::vector<std::int64_t> widen(std::span<const char> bytes) {
  std::vector<std::int64_t> ids(bytes.size() / sizeof(Integer));
  for (std::size_t i = 0; i < ids.size(); ++i) {
    Integer id;
    std::memcpy(&id, &bytes[i * sizeof id], sizeof id);
    ids[i] = id;
  }
  return ids;
}

Result<PositionRows> read_positions(const safetensors::File& file) {
  const auto tensor = file.find("positions");
  ROPEKIT_TRY(tensor);
  const std::vector<std::int64_t>& shape = tensor->shape;
  const bool has_axes = shape.size() == 2 && shape[0] >= 1 && shape[0] <= max_axes;
  if (!detail::is_among(tensor->dtype, "I32 I64") || (shape.size() != 1 && !has_axes)) {
    return mismatch("positions", *tensor, "I32 or I64, and [tokens] or [axes, tokens]");
  }
  PositionRows rows{tensor->dtype == "I32" ? widen<std::int32_t>(tensor->bytes)
                                           : widen<std::int64_t>(tensor->bytes),
                    shape.back(), has_axes ? static_cast<int>(shape[0]) : 1};
  // The kernel refuses a position past the limit.
  for (const std::int64_t id : rows.ids) {
    rows.length = std::max(rows.length, std::min(id, max_position) + 1);
  }
  return rows;
}

template <class Element>
Status rotate_as(const Plan& plan, const PositionRows& rows, const safetensors::Tensor& tensor) {
  auto* const data = reinterpret_cast<Element*>(tensor.bytes.data());  // kernels need no alignment
  return ropekit::apply(plan, Positions::axes(rows.ids, rows.axes),
                        thd(data, tensor.shape[0], tensor.shape[1], tensor.shape[2]));
}

Status rotate(const Plan& plan, const PositionRows& rows, const safetensors::File& file,
              const char* name) {
  const auto tensor = file.find(name);
  ROPEKIT_TRY(tensor);
  const std::vector<std::int64_t>& shape = tensor->shape;
  const bool rotates = plan.rotary_dim > 0;
  if (!detail::is_among(tensor->dtype, "F32 F16 BF16") || shape.size() != 3 ||
      shape[0] != rows.tokens || (rotates && shape[2] != plan.head_dim)) {
    return mismatch(name, *tensor,
                    detail::message("F32, F16 or BF16, and [{} tokens, heads, head_dim{}]",
                                    rows.tokens, rotates ? format(" %d", plan.head_dim) : ""));
  }
  if (!rotates) return {};
  if (tensor->dtype == "F32") return rotate_as<float>(plan, rows, *tensor);
  if (tensor->dtype == "F16") return rotate_as<Float16>(plan, rows, *tensor);
  return rotate_as<BFloat16>(plan, rows, *tensor);
}

// Tensors that look like Q or K, by name or by shape.
void warn_of_unrotated(const safetensors::File& file, const safetensors::Tensor& q) {
  using detail::has_word;
  std::string names;
  for (const auto& [name, tensor] : file.tensors()) {
    if (detail::is_among(name, "q k") || has_word(name, "v xv value values rotated")) continue;
    const bool has_heads =
        tensor.shape.size() == 3 && tensor.shape[0] == q.shape[0] && tensor.shape[2] == q.shape[2];
    if (has_heads || has_word(name, "q k xq xk query queries key keys")) {
      names += (names.empty() ? "\"" : ", \"") + name + '"';
    }
  }
  if (names.empty()) return;
  warn("only the tensors named q and k are rotated, not " + detail::printable(names, 200));
}

}  // namespace

Result<std::string> run_apply(const Model& model, const Arguments& arguments) {
  const auto file = safetensors::File::read(arguments.files[1]);
  ROPEKIT_TRY(file);
  const auto rows = read_positions(*file);
  ROPEKIT_TRY(rows);
  const auto plan = choose_plan(model, arguments, rows->length);
  ROPEKIT_TRY(plan);
  ROPEKIT_TRY(rotate(*plan, *rows, *file, "q"));
  if (file->find("k")) ROPEKIT_TRY(rotate(*plan, *rows, *file, "k"));
  warn_of_unrotated(*file, *file->find("q"));
  ROPEKIT_TRY(file->write(arguments.files[2]));
  return std::string();
}

}  // namespace ropekit::cli
