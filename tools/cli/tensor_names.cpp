#include "tensor_names.hpp"

#include <algorithm>

#include "text.hpp"

namespace ropekit::cli {
namespace {

bool may_be_positions(const std::string& name, const Tensor& tensor) {
  if (has_word(name, "pos position positions posid posids positionids offset offsets start")) {
    return true;
  }
  const bool is_whole = tensor.dtype.starts_with('I') || is_among(tensor.dtype, "U16 U32 U64");
  return is_whole && tensor.dtype != "I8" &&
         !has_word(name, "input token tokens mask slot slots label labels");
}

}  // namespace

Status read_tensors(const Arguments& arguments, TensorFile& file) {
  const std::string& first = arguments.q == left_out ? arguments.k : arguments.q;
  ROPEKIT_TRY(file.read(arguments.input, !first.empty() ? first : arguments.q.empty() ? "q" : "k"));
  for (const std::string* name :
       {&arguments.positions, &arguments.k, &arguments.q_rotated, &arguments.k_rotated}) {
    const bool is_only_read = arguments.command == "check" || name == &arguments.positions;
    if (is_only_read && name->ends_with(".npy") && !file.find(*name)) {
      ROPEKIT_TRY(file.add_npy(*name));
    }
  }
  return {};
}

Result<std::string> positions_name(const TensorFile& file, const Arguments& arguments) {
  if (!arguments.positions.empty()) {
    ROPEKIT_TRY(file.find(arguments.positions));
    return arguments.positions;
  }
  const auto usual = file.find("positions");
  const auto ids = file.find("position_ids");
  if (usual && ids &&
      !std::equal(usual->bytes.begin(), usual->bytes.end(), ids->bytes.begin(), ids->bytes.end())) {
    return bad_argument("positions and position_ids differ; name one with --positions");
  }
  if (usual || ids) return std::string(usual ? "positions" : "position_ids");
  for (const auto& [name, tensor] : file.tensors()) {
    if (arguments.start || !may_be_positions(name, tensor)) continue;
    return bad_argument("{} is {} {}; give --positions if those are the positions, or else --start",
                        printable(name), tensor.dtype, shape_text(tensor));
  }
  return std::string("positions");
}

std::string find_lookalike(const TensorFile& file, const std::string& role,
                           const std::vector<std::string>& taken) {
  const char* const query_words = "q xq query queries qrot qrope qrotated";
  const char* const key_words = "k xk key keys krot krope krotated";
  const auto input = file.find(role);
  for (const auto& [name, tensor] : file.tensors()) {
    if (name == role || std::count(taken.begin(), taken.end(), name) > 0 ||
        !is_among(tensor.dtype, "F64 F32 F16 BF16") || tensor.shape.size() < 2 ||
        has_word(name, "v xv value values weight short")) {
      continue;
    }
    const bool is_named = has_word(name, role == "q" ? query_words : key_words);
    const bool is_other_role = has_word(name, role == "q" ? key_words : query_words);
    if (is_named || (!is_other_role && input && input->shape == tensor.shape)) return name;
  }
  return "";
}

}  // namespace ropekit::cli
