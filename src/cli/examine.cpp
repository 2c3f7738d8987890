#include "examine.hpp"

#include "inputs.hpp"
#include "layers.hpp"
#include "messages.hpp"

namespace ropekit::cli {
namespace {

// `names` has each tensor before the rotation, then after it.
Status examine_sequence(const Model& model, const TensorFile& file,
                        const std::vector<std::string>& names, const std::string& positions,
                        const Arguments& arguments, Findings& findings) {
  const auto inputs = find_inputs(file, names, positions, model, findings.layer, arguments);
  ROPEKIT_TRY(inputs);
  ROPEKIT_TRY(choose_plan(model, findings.layer, arguments, inputs->length));
  std::vector<Dump> dumps;
  for (std::size_t i = 0; i < names.size(); i += 2) {
    const Heads& before = inputs->tensors[i];
    const Heads& after = inputs->tensors[i + 1];
    const Layout& layout = before.layout;
    if (after.layout.heads != layout.heads || after.layout.head_dim != layout.head_dim) {
      return bad_argument("{} is {}, but {} is {}", printable_name(before.name),
                          shape_text(*before.tensor), printable_name(after.name),
                          shape_text(*after.tensor));
    }
    Dump& dump = dumps.emplace_back();
    dump.name = printable_name(before.name);
    dump.sequences = layout.batch;
    dump.tokens = before.tokens();
    dump.heads = layout.heads;
    dump.head_dim = static_cast<int>(std::min<std::int64_t>(layout.head_dim, 1 << 30));
    dump.positions = inputs->positions;
    dump.read = [&](std::int64_t token, std::int64_t head, float* x, float* y) {
      before.read(token, head, x);
      after.read(token, head, y);
    };
  }
  return findings.add(model, dumps, arguments.options.sequence_length);
}

// Those of q and k that the flags name or the file has, each followed by its result.
Result<std::vector<std::string>> names_in(const TensorFile& file, const Arguments& arguments,
                                          Findings& findings) {
  const struct {
    const char* usual;
    const std::string &before, &after;
  } roles[] = {{"q", arguments.q, arguments.q_rotated}, {"k", arguments.k, arguments.k_rotated}};
  std::vector<std::string> names;
  std::vector<const char*> missing;
  for (const auto& [usual, before, after] : roles) {
    if (before == left_out) continue;
    const std::string name = before.empty() ? usual : before;
    const std::string rotated = after.empty() ? name + "_rotated" : after;
    if (!before.empty() || !after.empty() || file.find(rotated)) {
      names.insert(names.end(), {name, rotated});
    } else {
      missing.push_back(usual);
    }
  }
  for (const std::string role : missing) {
    if (const std::string other = find_lookalike(file, role, names); !other.empty()) {
      return bad_argument(
          "there is no {}_rotated, but there is \"{}\"; name the tensors with --{} and "
          "--{}-rotated, or give --{} none",
          role, printable_name(other), role, role, role);
    }
    if (file.find(role))
      findings.input_notes.push_back(fmt::format("{} has no result to check", role));
  }
  if (names.empty()) names = {"q", "q_rotated"};  // for the message that one is missing
  return names;
}

// `ropekit vectors` records its layer.
int layer_of(const Model& model, const TensorFile& file, const Arguments& arguments) {
  const auto recorded = file.metadata().find("layer");
  const std::optional<int> layer =
      recorded == file.metadata().end() ? std::nullopt : layer_of_word(recorded->second);
  return arguments.layer || !layer ? layer_or_first(model, arguments) : *layer;
}

}  // namespace

Result<Findings> examine(const Model& model, const Arguments& arguments) {
  TensorFile file;
  ROPEKIT_TRY(read_tensors(arguments, file));
  Findings findings{layer_of(model, file, arguments)};
  const auto names = names_in(file, arguments, findings);
  ROPEKIT_TRY(names);
  const auto positions = positions_name(file, arguments);
  ROPEKIT_TRY(positions);
  ROPEKIT_TRY(examine_sequence(model, file, *names, *positions, arguments, findings));
  if (file.find("q_short_rotated") && file.find("positions_short")) {
    ROPEKIT_TRY(examine_sequence(model, file, {"q_short", "q_short_rotated"}, "positions_short",
                                 arguments, findings));
  }
  return findings;
}

}  // namespace ropekit::cli
