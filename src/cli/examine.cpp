#include "examine.hpp"

#include "inputs.hpp"
#include "layers.hpp"
#include "messages.hpp"

namespace ropekit::cli {
namespace {

// `wanted` has each tensor before the rotation, then after it.
Status examine_sequence(const Model& model, const TensorFile& file,
                        const std::vector<Wanted>& wanted, const Arguments& arguments,
                        Findings& findings) {
  const auto inputs = find_inputs(file, wanted, model, findings.layer, arguments);
  ROPEKIT_TRY(inputs);
  ROPEKIT_TRY(choose_plan(model, findings.layer, arguments, inputs->length));
  std::vector<Dump> dumps;
  for (std::size_t i = 0; i < wanted.size(); i += 2) {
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
    dump.positions = before.positions;
    dump.read = [&](std::int64_t token, std::int64_t head, float* x, float* y) {
      before.read(token, head, x);
      after.read(token, head, y);
    };
  }
  return findings.add(model, dumps, arguments.options.sequence_length);
}

// Those of q and k that the flags name or the file has, each followed by its result. Their
// positions are named only if they are their own.
Result<std::vector<Wanted>> tensors_in(const TensorFile& file, const Arguments& arguments,
                                       Findings& findings) {
  const struct {
    std::string usual;
    const std::string &before, &after;
  } roles[] = {{"q", arguments.q, arguments.q_rotated}, {"k", arguments.k, arguments.k_rotated}};
  const bool is_placed_by_flag = !arguments.positions.empty() || arguments.start;
  std::vector<Wanted> wanted;
  std::vector<std::string> names;
  std::vector<std::string> missing;
  for (const auto& [usual, before, after] : roles) {
    if (before == left_out) continue;
    const std::string name = before.empty() ? usual : before;
    const std::string rotated = after.empty() ? name + "_rotated" : after;
    if (before.empty() && after.empty() && !file.find(rotated)) {
      missing.push_back(usual);
      continue;
    }
    std::string positions = usual + "_positions";
    if (is_placed_by_flag || !file.find(positions)) positions.clear();
    for (const std::string& each : {name, rotated}) {
      names.push_back(each);
      wanted.push_back({each, positions});
    }
  }
  for (const std::string& role : missing) {
    std::vector<std::string> taken = names;
    taken.push_back(role + "_positions");
    if (const std::string other = find_lookalike(file, role, taken); !other.empty()) {
      return bad_argument(
          "there is no {}_rotated, but there is \"{}\"; name the tensors with --{} and "
          "--{}-rotated, or give --{} none",
          role, printable_name(other), role, role, role);
    }
    if (file.find(role)) findings.input_notes.push_back(role + " has no result to check");
  }
  if (wanted.empty()) wanted = {{"q"}, {"q_rotated"}};  // for the message that one is missing
  return wanted;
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
  const auto found = tensors_in(file, arguments, findings);
  ROPEKIT_TRY(found);
  std::vector<Wanted> wanted = *found;
  for (Wanted& tensor : wanted) {
    if (!tensor.positions.empty()) continue;
    const auto shared = positions_name(file, arguments);
    ROPEKIT_TRY(shared);
    tensor.positions = *shared;
  }
  ROPEKIT_TRY(examine_sequence(model, file, wanted, arguments, findings));
  if (file.find("q_short_rotated") && file.find("positions_short")) {
    wanted = {{"q_short", "positions_short"}, {"q_short_rotated", "positions_short"}};
    ROPEKIT_TRY(examine_sequence(model, file, wanted, arguments, findings));
  }
  return findings;
}

}  // namespace ropekit::cli
