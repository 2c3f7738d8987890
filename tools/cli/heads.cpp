#include "heads.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <tuple>
#include <utility>

#include "commands.hpp"
#include "describe.hpp"
#include "text.hpp"

namespace ropekit::cli {
namespace {

Error mismatch(const std::string& name, const Tensor& tensor, const std::string& wanted) {
  return bad_argument("{} is {} {}; {}", printable(name), tensor.dtype, shape_text(tensor), wanted);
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

struct NamedLayout {
  const char* name;
  Layout layout;
};

// The layouts that a shape can have, given the width of a head; that is -1 for any.
std::vector<NamedLayout> readings_of(const std::vector<std::int64_t>& s, std::int64_t width,
                                     bool may_be_flat) {
  const auto layout = [](const auto& view) { return view.layout; };
  float* const none = nullptr;
  std::vector<NamedLayout> readings;
  const std::int64_t last = s.empty() ? 0 : s.back();
  if (s.size() == 3 && (width < 0 || last == width)) {
    readings = {{"thd", layout(thd(none, s[0], s[1], last))},
                {"htd", layout(bhtd(none, 1, s[0], s[1], last))}};
  }
  if (s.size() == 4 && (width < 0 || last == width)) {
    readings = {{"bthd", layout(bthd(none, s[0], s[1], s[2], last))},
                {"bhtd", layout(bhtd(none, s[0], s[1], s[2], last))}};
  }
  if (width < 0) width = std::max<std::int64_t>(last, 1);
  if ((s.size() == 2 || s.size() == 3) && last % width == 0 && (may_be_flat || last == width)) {
    readings.push_back({"flat", layout(bthd(none, s.size() == 3 ? s[0] : 1, s[s.size() - 2],
                                            last / width, width))});
  }
  return readings;
}

struct Clues {
  std::vector<std::int64_t> widths;
  std::optional<std::int64_t> tokens;  // of one sequence, as the positions have them
  const std::string& flag;
};

std::vector<NamedLayout> possible_readings(const Tensor& tensor, const Clues& clues) {
  std::vector<NamedLayout> found;
  for (const std::int64_t width : clues.widths) {
    for (const NamedLayout& reading : readings_of(tensor.shape, width, width == clues.widths[0])) {
      const Layout& layout = reading.layout;
      const bool has_tokens = clues.tokens.value_or(layout.tokens) == layout.tokens ||
                              clues.tokens == layout.batch * layout.tokens;
      if (has_tokens && (clues.flag.empty() || clues.flag == reading.name)) {
        found.push_back(reading);
      }
    }
    if (!found.empty()) break;
  }
  // Three dims that end in a head are thd if they can be, and else htd.
  const bool is_one_head = found.size() > 1 && found[0].layout.tokens * found[0].layout.heads == 1;
  if (found.size() > 1 && (tensor.shape.size() == 3 || is_one_head)) found.resize(1);
  return found;
}

Result<std::vector<Heads>> lay_out(const TensorFile& file, const std::vector<std::string>& names,
                                   Clues clues) {
  std::vector<Heads> all;
  for (const std::string& name : names) {
    const auto tensor = file.find(name);
    ROPEKIT_TRY(tensor);
    if (!is_among(tensor->dtype, "F64 F32 F16 BF16")) {
      return mismatch(name, *tensor, "it must be F64, F32, F16 or BF16");
    }
    all.push_back({name, &*tensor});
    // Where two tensors differ in heads, the size that they share is their tokens.
    const auto& [a, b] = std::tie(all[0].tensor->shape, tensor->shape);
    if (!clues.tokens && a.size() == b.size() && a.size() >= 3) {
      const std::size_t i = a.size() - 3;
      if ((a[i] == b[i]) != (a[i + 1] == b[i + 1]) && a.back() == b.back()) {
        clues.tokens = a[i] == b[i] ? a[i] : a[i + 1];
      }
    }
  }
  for (Heads& heads : all) {
    const std::vector<NamedLayout> readings = possible_readings(*heads.tensor, clues);
    if (readings.size() > 1) {
      return mismatch(heads.name, *heads.tensor,
                      "tokens and heads cannot be told apart, so give --layout bthd or bhtd");
    }
    if (readings.empty()) {
      return mismatch(heads.name, *heads.tensor,
                      format("%s gives it %sheads of %s dims",
                             clues.flag.empty() ? "no layout" : "that --layout never",
                             clues.tokens ? std::to_string(*clues.tokens) + " tokens and " : "",
                             clues.widths[0] < 0 ? "any" : std::to_string(clues.widths[0])));
    }
    heads.layout = readings[0].layout;
    if (heads.layout.batch != all[0].layout.batch || heads.layout.tokens != all[0].layout.tokens) {
      return mismatch(heads.name, *heads.tensor,
                      "its tokens must be those of " + printable(all[0].name));
    }
  }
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
                           const std::string& positions, const Plan& plan, bool takes_windows,
                           const Arguments& arguments) {
  Clues clues{{plan.head_dim}, {}, arguments.layout};
  if (takes_windows && plan.rotary_dim > 0) clues.widths.push_back(plan.rotary_dim);
  const auto given = file.find(positions);
  if (given) {
    if (!is_among(given->dtype, "I32 I64 F32 F64") || given->shape.empty() ||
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
      return bad_argument("position {} is outside {} to {}", position, -max_position, max_position);
    }
    inputs.length = std::max(inputs.length, static_cast<std::int64_t>(position) + 1);
  }
  return inputs;
}

Status read_tensors(const Arguments& arguments, TensorFile& file) {
  ROPEKIT_TRY(file.read(arguments.input, arguments.q.empty() ? "q" : arguments.q));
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
  for (const char* name : {"positions", "position_ids"}) {
    if (file.find(name)) return std::string(name);
  }
  for (const auto& [name, tensor] : file.tensors()) {
    if (arguments.start || !has_word(name, "pos position positions")) continue;
    return mismatch(name, tensor, "give --positions if those are the positions, or else --start");
  }
  return std::string("positions");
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
    const double turned_x = x * cos - y * sin;
    y = x * sin + y * cos;
    x = turned_x;
  }
}

}  // namespace ropekit::cli
