#include "inputs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "layouts.hpp"
#include "messages.hpp"

namespace ropekit::cli {
namespace {

// Whether a name such as "layer0.Key" has one of `words`, whole and in any case.
bool has_word(const std::string& name, Words words) {
  std::string word;
  for (const char c : detail::lower_case(name) + '.') {
    if (c >= 'a' && c <= 'z') {
      word += c;
    } else if (is_one_of(std::exchange(word, ""), words)) {
      return true;
    }
  }
  return false;
}

bool may_be_positions(const std::string& name, const Tensor& tensor) {
  if (has_word(name, {"pos", "position", "positions", "posid", "posids", "positionids", "offset",
                      "offsets", "start"})) {
    return true;
  }
  const bool is_whole =
      tensor.dtype.starts_with('I') || is_one_of(tensor.dtype, {"U16", "U32", "U64"});
  return is_whole && tensor.dtype != "I8" &&
         !has_word(name, {"input", "token", "tokens", "mask", "slot", "slots", "label", "labels"});
}

template <class Stored, class Value, class Convert>
void convert(const char* bytes, std::int64_t count, Value* values, const Convert& value_of) {
  for (std::int64_t i = 0; i < count; ++i) {
    Stored stored{};
    std::memcpy(&stored, bytes + i * std::int64_t{sizeof stored}, sizeof stored);
    values[i] = static_cast<Value>(value_of(stored));
  }
}

template <class Stored, class Value>
void convert(const char* bytes, std::int64_t count, Value* values) {
  convert<Stored>(bytes, count, values, [](Stored x) { return x; });
}

float from_float16(std::uint32_t bits) {
  const std::uint32_t shifted = (bits & 0x7fff) << 13;
  const float magnitude = shifted >= 0x0f800000 ? std::bit_cast<float>(shifted | 0x7f800000)
                                                : std::bit_cast<float>(shifted) * 0x1p112F;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(magnitude) | (bits & 0x8000) << 16);
}

using ReadNumbers = void (*)(const char* bytes, std::int64_t count, double* values);

// Null for a type that positions cannot have.
ReadNumbers positions_reader(const std::string& dtype) {
  const std::pair<const char*, ReadNumbers> readers[] = {
      {"I8", convert<std::int8_t>},   {"U8", convert<std::uint8_t>},
      {"I16", convert<std::int16_t>}, {"U16", convert<std::uint16_t>},
      {"I32", convert<std::int32_t>}, {"U32", convert<std::uint32_t>},
      {"I64", convert<std::int64_t>}, {"U64", convert<std::uint64_t>},
      {"F32", convert<float>},        {"F64", convert<double>}};
  for (const auto& [name, reader] : readers) {
    if (dtype == name) return reader;
  }
  return nullptr;
}

// Spreads [tokens], [axes, tokens], [batch, tokens] or [axes, batch, tokens] over the batch.
Status read_positions(const std::string& name, const Tensor& tensor, int plan_axes, Heads& heads) {
  const Layout& layout = heads.layout;
  const std::int64_t tokens = heads.tokens();
  const std::vector<std::int64_t>& shape = tensor.shape;
  std::int64_t axes = shape.size() > 1 ? shape[0] : 1;
  std::int64_t row = shape.back() * (shape.size() == 3 ? shape[1] : 1);
  if (shape.size() == 2 && layout.batch > 1 && axes == layout.batch && row != tokens) {
    if (axes == plan_axes) {
      return mismatch(name, tensor, "axes and batch cannot be told apart, so give it three dims");
    }
    row *= std::exchange(axes, 1);
  }
  if (axes < 1 || axes > max_axes || (row != tokens && row != layout.tokens)) {
    return mismatch(name, tensor, "it must be [tokens], [axes, tokens] or [axes, batch, tokens]");
  }
  std::vector<double> given(static_cast<std::size_t>(axes * row));
  positions_reader(tensor.dtype)(tensor.bytes.data(), axes * row, given.data());
  heads.axes = static_cast<int>(axes);
  for (std::int64_t i = 0; i < axes * tokens; ++i) {
    heads.positions.push_back(given[static_cast<std::size_t>(i / tokens * row + i % tokens % row)]);
  }
  return {};
}

// The file's positions, or else those that count from --start.
Status place_tokens(const TensorFile& file, const std::string& positions, int plan_axes,
                    const Arguments& arguments, Heads& heads) {
  const auto given = file.find(positions);
  if (heads.tokens() > 0 && heads.tensor->bytes.empty() && (!given || heads.layout.batch > 1)) {
    return mismatch(heads.name, *heads.tensor, "it is empty");
  }
  if (given) ROPEKIT_TRY(read_positions(positions, *given, plan_axes, heads));
  for (std::int64_t i = 0; !given && i < heads.tokens(); ++i) {
    heads.positions.push_back(
        static_cast<double>(arguments.start.value_or(0) + i % heads.layout.tokens));
  }
  for (const double position : heads.positions) {
    if (!(std::abs(position) <= max_position)) {
      return bad_argument("position {:.12g} is outside {} to {}", position, -max_position,
                          max_position);
    }
  }
  return {};
}

// What the model says of this tensor's heads; 0 if nothing.
int heads_of(const std::string& name, const Model& model, int layer, const Arguments& arguments) {
  if (layer == vision_layer || layer == indexer_layer) return 0;
  const bool is_key = name == arguments.k || name == arguments.k_rotated ||
                      is_one_of(name, {"k", "k_rotated"}) || name == arguments.k + "_rotated";
  const int stated = is_key ? model.key_heads : model.query_heads;
  if (stated != 0) return stated;
  // A config may leave its counts to the family's defaults.
  const Result<Attention> attention = model.attention(layer);
  if (!attention || attention->kind == LayerKind::latent) return 0;
  return is_key ? attention->key_heads : attention->query_heads;
}

Result<Clues> clues_of(const TensorFile& file, const Wanted& wanted, const Arguments& arguments) {
  Clues clues{wanted.name};
  if (const auto given = file.find(wanted.positions)) {
    if (positions_reader(given->dtype) == nullptr || given->shape.empty() ||
        given->shape.size() > 3) {
      return mismatch(wanted.positions, *given,
                      "it must be of integers, F32 or F64, with 1 to 3 dims");
    }
    if (arguments.start) {
      return mismatch(wanted.positions, *given, "--start is for a file without it");
    }
    clues.tokens = given->shape.back();
  }
  const auto tensor = file.find(wanted.name);
  ROPEKIT_TRY(tensor);
  if (!is_one_of(tensor->dtype, {"F64", "F32", "F16", "BF16"})) {
    return mismatch(wanted.name, *tensor, "it must be F64, F32, F16 or BF16");
  }
  clues.tensor = &*tensor;
  return clues;
}

// --layout, or else the one that the file records. Empty if there is neither.
std::string layout_name(const TensorFile& file, const Arguments& arguments) {
  const auto recorded = file.metadata().find("layout");
  const bool is_recorded = recorded != file.metadata().end() &&
                           is_one_of(recorded->second, {"thd", "htd", "bthd", "bhtd", "flat"});
  return arguments.layout.empty() && is_recorded ? recorded->second : arguments.layout;
}

// With fewer queries than keys, only the place of each key says where all the tokens lie.
Status check_keys_are_placed(const Heads& q, const Heads& k, std::optional<std::int64_t> positions,
                             const Arguments& arguments) {
  const bool is_placed = positions ? *positions == k.layout.tokens || *positions == k.tokens()
                                   : arguments.start.value_or(0) == 0;
  if (is_placed) return {};
  return bad_argument(
      "{} has {} tokens and {} has {}, and {} where those of {} lie; save k_positions and "
      "q_positions, or check Q alone with --k none",
      printable_name(q.name), q.layout.tokens, printable_name(k.name), k.layout.tokens,
      positions ? "the positions do not say" : "--start does not say", printable_name(k.name));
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
                        printable_name(name), tensor.dtype, shape_text(tensor));
  }
  return std::string("positions");
}

std::string find_lookalike(const TensorFile& file, const std::string& role,
                           const std::vector<std::string>& taken) {
  const Words query_words = {"q", "xq", "query", "queries", "qrot", "qrope", "qrotated"};
  const Words key_words = {"k", "xk", "key", "keys", "krot", "krope", "krotated"};
  const auto input = file.find(role);
  for (const auto& [name, tensor] : file.tensors()) {
    if (name == role || std::count(taken.begin(), taken.end(), name) > 0 ||
        !is_one_of(tensor.dtype, {"F64", "F32", "F16", "BF16"}) || tensor.shape.size() < 2 ||
        has_word(name, {"v", "xv", "value", "values", "weight", "short"})) {
      continue;
    }
    const bool is_named = has_word(name, role == "q" ? query_words : key_words);
    const bool is_other_role = has_word(name, role == "q" ? key_words : query_words);
    if (is_named || (!is_other_role && input && input->shape == tensor.shape)) return name;
  }
  return "";
}

char* Heads::head_at(std::int64_t token, std::int64_t head) const {
  const std::int64_t size = tensor->dtype == "F64" ? 8 : tensor->dtype == "F32" ? 4 : 2;
  return tensor->bytes.data() +
         size * (token / layout.tokens * layout.batch_stride +
                 token % layout.tokens * layout.token_stride + head * layout.head_stride);
}

void Heads::read(std::int64_t token, std::int64_t head, float* values) const {
  const char* const bytes = head_at(token, head);
  const std::int64_t count = layout.head_dim;
  if (tensor->dtype == "F32") {
    std::memcpy(values, bytes, static_cast<std::size_t>(count) * sizeof(float));
  } else if (tensor->dtype == "F64") {
    convert<double>(bytes, count, values);
  } else if (tensor->dtype == "F16") {
    convert<std::uint16_t>(bytes, count, values,
                           [](std::uint32_t bits) { return from_float16(bits); });
  } else {
    convert<std::uint16_t>(bytes, count, values,
                           [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  }
}

Result<Inputs> find_inputs(const TensorFile& file, const std::vector<Wanted>& wanted,
                           const Model& model, int layer, const Arguments& arguments) {
  ROPEKIT_TRY(model.layer(layer));
  const Plan& plan = *model.layer(layer);
  const bool is_check = arguments.command == "check";
  std::vector<std::int64_t> widths{plan.unrotated ? no_rope.head_dim : plan.head_dim};
  if (is_check && plan.rotary_dim > 0) widths.push_back(plan.rotary_dim);
  std::vector<Clues> clues;
  for (const Wanted& tensor : wanted) {
    const Result<Clues> own = clues_of(file, tensor, arguments);
    ROPEKIT_TRY(own);
    clues.emplace_back(*own).heads = heads_of(tensor.name, model, layer, arguments);
  }
  Tokens tokens = Tokens::same;
  if (is_check && wanted.size() == 4) {
    const bool shares_positions = wanted[0].positions == wanted[2].positions;
    tokens = shares_positions ? Tokens::keys_may_be_more : Tokens::unrelated;
  }
  const auto layouts = lay_out(clues, tokens, widths, layout_name(file, arguments));
  ROPEKIT_TRY(layouts);
  Inputs inputs;
  for (std::size_t i = 0; i < clues.size(); ++i) {
    inputs.tensors.push_back({clues[i].name, clues[i].tensor, (*layouts)[i]});
  }
  const Heads& last = inputs.tensors.back();
  for (std::size_t i = 0; i < clues.size(); ++i) {
    Heads& heads = inputs.tensors[i];
    if (tokens == Tokens::keys_may_be_more && heads.layout.tokens < last.layout.tokens) {
      ROPEKIT_TRY(check_keys_are_placed(heads, inputs.tensors[2], clues[2].tokens, arguments));
      continue;
    }
    ROPEKIT_TRY(place_tokens(file, wanted[i].positions, plan.axis_count, arguments, heads));
    for (const double position : heads.positions) {
      inputs.length = std::max(inputs.length, static_cast<std::int64_t>(position) + 1);
    }
  }
  return inputs;
}

void rotate_in_double(const Plan& plan, const double* position, std::size_t axis_stride,
                      double* head) {
  const int pairs = plan.rotary_dim / 2;
  const bool is_half = plan.pairing == Pairing::half;
  for (int i = 0; i < pairs; ++i) {
    const long double at = position[static_cast<std::size_t>(plan.axis[i]) * axis_stride];
    const long double angle = plan.numerics == Numerics::exact
                                  ? at * plan.inv_freq[i]
                                  : static_cast<float>(at) * static_cast<float>(plan.inv_freq[i]);
    const auto cos = static_cast<double>(plan.gain * std::cos(angle));
    const auto sin = static_cast<double>(plan.gain * std::sin(angle));
    double& x = head[plan.rotary_offset + (is_half ? i : 2 * i)];
    double& y = head[plan.rotary_offset + (is_half ? i + pairs : 2 * i + 1)];
    const double rotated_x = x * cos - y * sin;
    y = x * sin + y * cos;
    x = rotated_x;
  }
}

}  // namespace ropekit::cli
