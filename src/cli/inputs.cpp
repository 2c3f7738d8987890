#include "inputs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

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

Error mismatch(const std::string& name, const Tensor& tensor, const std::string& wanted) {
  return bad_argument("{} is {} {}; {}", printable_name(name), tensor.dtype, shape_text(tensor),
                      wanted);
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

enum class Order { tokens_first, heads_first, flat };

struct NamedLayout {
  const char* name;
  Order order;
  Layout layout;
};

// The layouts that a shape can have, given the width of a head. A width of -1 stands for any.
std::vector<NamedLayout> readings_of(const std::vector<std::int64_t>& s, std::int64_t width,
                                     bool may_be_flat) {
  const auto layout = [](const auto& view) { return view.layout; };
  float* const none = nullptr;
  std::vector<NamedLayout> readings;
  const std::int64_t last = s.empty() ? 0 : s.back();
  if (s.size() == 3 && (width < 0 || last == width)) {
    readings = {{"thd", Order::tokens_first, layout(thd(none, s[0], s[1], last))},
                {"htd", Order::heads_first, layout(bhtd(none, 1, s[0], s[1], last))}};
  }
  if (s.size() == 4 && (width < 0 || last == width)) {
    readings = {{"bthd", Order::tokens_first, layout(bthd(none, s[0], s[1], s[2], last))},
                {"bhtd", Order::heads_first, layout(bhtd(none, s[0], s[1], s[2], last))}};
  }
  if (width < 0) width = std::max<std::int64_t>(last, 1);
  if ((s.size() == 2 || s.size() == 3) && last % width == 0 && (may_be_flat || last == width)) {
    readings.push_back(
        {"flat", Order::flat,
         layout(bthd(none, s.size() == 3 ? s[0] : 1, s[s.size() - 2], last / width, width))});
  }
  return readings;
}

struct Clues {
  std::vector<std::int64_t> widths;
  std::optional<std::int64_t> tokens;  // of one sequence, as the positions have them
  int query_heads, key_heads;          // as the model has them; 0 if it does not say
  const Arguments& arguments;

  // What the model says of this tensor's heads; 0 if nothing.
  int heads_of(const std::string& name) const {
    const bool is_key = name == arguments.k || name == arguments.k_rotated ||
                        is_one_of(name, {"k", "k_rotated"}) || name == arguments.k + "_rotated";
    return is_key ? key_heads : query_heads;
  }
};

std::vector<NamedLayout> possible_readings(const Tensor& tensor, const Clues& clues) {
  const std::string& flag = clues.arguments.layout;
  std::vector<NamedLayout> found;
  for (const std::int64_t width : clues.widths) {
    for (const NamedLayout& reading : readings_of(tensor.shape, width, width == clues.widths[0])) {
      const Layout& layout = reading.layout;
      const bool has_tokens = clues.tokens.value_or(layout.tokens) == layout.tokens ||
                              clues.tokens == layout.batch * layout.tokens;
      // With one token of one head, or as a flat batch of single heads, it is a reading found
      // already.
      const bool is_repeat =
          !found.empty() && (reading.order == Order::flat || layout.tokens * layout.heads == 1);
      if (has_tokens && !is_repeat && (flag.empty() || flag == reading.name)) {
        found.push_back(reading);
      }
    }
    if (!found.empty()) break;
  }
  return found;
}

// A layout for each tensor.
using Choice = std::vector<NamedLayout>;

// Keeps the choices that pass, unless none does.
void prefer(std::vector<Choice>& choices, const auto& passes) {
  if (std::none_of(choices.begin(), choices.end(), passes)) return;
  std::erase_if(choices, [&](const Choice& choice) { return !passes(choice); });
}

bool has_one_order(const Choice& choice) {
  const auto has = [&](Order order) {
    return std::any_of(choice.begin(), choice.end(), [&](const NamedLayout& reading) {
      return reading.order == order && reading.layout.tokens * reading.layout.heads > 1;
    });
  };
  return !has(Order::tokens_first) || !has(Order::heads_first);
}

// Every way to read the tensors in which they agree in their tokens.
Result<std::vector<Choice>> possible_choices(const std::vector<Heads>& all, const Clues& clues) {
  std::vector<Choice> choices(1);
  for (const Heads& heads : all) {
    const std::vector<NamedLayout> readings = possible_readings(*heads.tensor, clues);
    if (readings.empty()) {
      return mismatch(
          heads.name, *heads.tensor,
          fmt::format("{} gives it {}heads of {} dims",
                      clues.arguments.layout.empty() ? "no layout" : "that --layout never",
                      clues.tokens ? std::to_string(*clues.tokens) + " tokens and " : "",
                      clues.widths[0] < 0 ? "any" : std::to_string(clues.widths[0])));
    }
    std::vector<Choice> longer;
    for (const Choice& choice : choices) {
      for (const NamedLayout& reading : readings) {
        const Layout& first = choice.empty() ? reading.layout : choice[0].layout;
        if (reading.layout.batch != first.batch || reading.layout.tokens != first.tokens) continue;
        longer.emplace_back(choice).push_back(reading);
      }
    }
    if (longer.empty()) {
      return mismatch(heads.name, *heads.tensor,
                      "its tokens must be those of " + printable_name(all[0].name));
    }
    choices = std::move(longer);
  }
  return choices;
}

Result<std::vector<Heads>> lay_out(const TensorFile& file, const std::vector<std::string>& names,
                                   const Clues& clues) {
  std::vector<Heads> all;
  for (const std::string& name : names) {
    const auto tensor = file.find(name);
    ROPEKIT_TRY(tensor);
    if (!is_one_of(tensor->dtype, {"F64", "F32", "F16", "BF16"})) {
      return mismatch(name, *tensor, "it must be F64, F32, F16 or BF16");
    }
    all.push_back({name, &*tensor});
  }
  const auto possible = possible_choices(all, clues);
  ROPEKIT_TRY(possible);
  std::vector<Choice> choices = *possible;
  prefer(choices, has_one_order);
  prefer(choices, [&](const Choice& choice) {
    return std::equal(names.begin(), names.end(), choice.begin(),
                      [&](const std::string& name, const NamedLayout& reading) {
                        const int heads = clues.heads_of(name);
                        return heads == 0 || heads == reading.layout.heads;
                      });
  });
  if (choices.size() > 1 && !all[0].tensor->bytes.empty()) {
    return mismatch(all[0].name, *all[0].tensor,
                    all[0].tensor->shape.size() == 4
                        ? "tokens and heads cannot be told apart, so give --layout bthd or bhtd"
                        : "tokens and heads cannot be told apart, so give --layout thd or htd");
  }
  for (std::size_t i = 0; i < all.size(); ++i) all[i].layout = choices[0][i].layout;
  return all;
}

// Spreads [tokens], [axes, tokens], [batch, tokens] or [axes, batch, tokens] over the batch.
Status read_positions(const std::string& name, const Tensor& tensor, int plan_axes,
                      Inputs& inputs) {
  const Layout& layout = inputs.tensors[0].layout;
  const std::int64_t tokens = inputs.tensors[0].tokens();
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
  const char* const bytes = tensor.bytes.data();
  if (tensor.dtype == "I32") convert<std::int32_t>(bytes, axes * row, given.data());
  if (tensor.dtype == "I64") convert<std::int64_t>(bytes, axes * row, given.data());
  if (tensor.dtype == "F32") convert<float>(bytes, axes * row, given.data());
  if (tensor.dtype == "F64") convert<double>(bytes, axes * row, given.data());
  inputs.axes = static_cast<int>(axes);
  for (std::int64_t i = 0; i < axes * tokens; ++i) {
    inputs.positions.push_back(
        given[static_cast<std::size_t>(i / tokens * row + i % tokens % row)]);
  }
  return {};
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

Result<Inputs> find_inputs(const TensorFile& file, const std::vector<std::string>& names,
                           const std::string& positions, const Model& model, int layer,
                           const Arguments& arguments) {
  ROPEKIT_TRY(model.layer(layer));
  const Plan& plan = *model.layer(layer);
  const int width = plan.unrotated ? no_rope.head_dim : plan.head_dim;
  const bool has_text_heads = layer != vision_layer && layer != indexer_layer;
  Clues clues{{width},
              {},
              has_text_heads ? model.query_heads : 0,
              has_text_heads ? model.key_heads : 0,
              arguments};
  if (arguments.command == "check" && plan.rotary_dim > 0) clues.widths.push_back(plan.rotary_dim);
  const auto given = file.find(positions);
  if (given) {
    if (!is_one_of(given->dtype, {"I32", "I64", "F32", "F64"}) || given->shape.empty() ||
        given->shape.size() > 3) {
      return mismatch(positions, *given, "it must be I32, I64, F32 or F64, with 1 to 3 dims");
    }
    if (arguments.start) return mismatch(positions, *given, "--start is for a file without it");
    clues.tokens = given->shape.back();
  }
  auto tensors = lay_out(file, names, clues);
  ROPEKIT_TRY(tensors);
  Inputs inputs{*std::move(tensors)};
  const Heads& first = inputs.tensors[0];
  if (first.tokens() > 0 && first.tensor->bytes.empty() && (!given || first.layout.batch > 1)) {
    return mismatch(first.name, *first.tensor, "it is empty");
  }
  if (given) ROPEKIT_TRY(read_positions(positions, *given, plan.axis_count, inputs));
  for (std::int64_t i = 0; !given && i < first.tokens(); ++i) {
    inputs.positions.push_back(
        static_cast<double>(arguments.start.value_or(0) + i % first.layout.tokens));
  }
  for (const double position : inputs.positions) {
    if (!(std::abs(position) <= max_position)) {
      return bad_argument("position {:.12g} is outside {} to {}", position, -max_position,
                          max_position);
    }
    inputs.length = std::max(inputs.length, static_cast<std::int64_t>(position) + 1);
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
