#include "examine.hpp"

#include <charconv>

#include "heads.hpp"
#include "ropekit/diagnose/diagnose.hpp"
#include "text.hpp"

namespace ropekit::cli {
namespace {

// `names` has each tensor before the rotation, then after it.
Status examine_sequence(const Model& model, const TensorFile& file,
                        const std::vector<std::string>& names, const std::string& positions,
                        const Arguments& arguments, Findings& findings) {
  const auto plan = model.layer(findings.layer);
  ROPEKIT_TRY(plan);
  const auto inputs = find_inputs(file, names, positions, *plan, true, arguments);
  ROPEKIT_TRY(inputs);
  const std::int64_t given = arguments.options.sequence_length;
  const std::int64_t length = given != 0 ? given : inputs->length;
  for (std::size_t i = 0; i < names.size(); i += 2) {
    const Heads& before = inputs->tensors[i];
    const Heads& after = inputs->tensors[i + 1];
    const Layout& layout = before.layout;
    if (after.layout.heads != layout.heads || after.layout.head_dim != layout.head_dim) {
      return bad_argument("{} is {}, but {} is {}", printable(before.name),
                          shape_text(*before.tensor), printable(after.name),
                          shape_text(*after.tensor));
    }
    const Dump dump{before.tokens(), layout.heads,
                    static_cast<int>(std::min<std::int64_t>(layout.head_dim, 1 << 30)),
                    inputs->positions,
                    [&](std::int64_t token, std::int64_t head, float* x, float* y) {
                      before.read(token, head, x);
                      after.read(token, head, y);
                    }};
    auto diagnosis = diagnose(model, findings.layer, dump, length);
    if (!diagnosis) return labelled(diagnosis.error(), before.name);
    findings.tensors.push_back(
        {printable(before.name), dump.tokens, dump.heads, length, *std::move(diagnosis)});
  }
  return {};
}

// Those of q and k that the flags name or the file has.
std::vector<std::string> names_in(const TensorFile& file, const Arguments& arguments) {
  std::vector<std::string> names;
  const auto add = [&](const char* usual, const std::string& before, const std::string& after) {
    const std::string name = before.empty() ? usual : before;
    const std::string rotated = after.empty() ? name + "_rotated" : after;
    if (!before.empty() || !after.empty() || file.find(rotated)) {
      names.insert(names.end(), {name, rotated});
    } else if (file.find(name) && !names.empty()) {
      warn(name + " is not checked, since there is no " + rotated);
    }
  };
  add("q", arguments.q, arguments.q_rotated);
  add("k", arguments.k, arguments.k_rotated);
  const bool lacks_result =
      file.find("q") && arguments.q.empty() && !names.empty() && names[0] != "q";
  if (lacks_result) warn("q is not checked, since there is no q_rotated");
  if (names.empty()) names = {"q", "q_rotated"};  // for the message that one is missing
  return names;
}

}  // namespace

Result<Findings> examine(const Model& model, const Arguments& arguments) {
  TensorFile file;
  ROPEKIT_TRY(read_tensors(arguments, file));
  // `ropekit vectors` records its layer.
  int usual_layer = first_rotating_layer(model);
  const std::string recorded = file.metadata("layer");
  std::from_chars(recorded.data(), recorded.data() + recorded.size(), usual_layer);
  Findings findings{choose_layer(model, arguments, usual_layer)};

  const auto positions = positions_name(file, arguments);
  ROPEKIT_TRY(positions);
  ROPEKIT_TRY(
      examine_sequence(model, file, names_in(file, arguments), *positions, arguments, findings));
  if (file.find("q_short_rotated") && file.find("positions_short")) {
    ROPEKIT_TRY(examine_sequence(model, file, {"q_short", "q_short_rotated"}, "positions_short",
                                 arguments, findings));
  }
  return findings;
}

}  // namespace ropekit::cli
