// `ropekit check`, as text and as JSON.
#include "describe.hpp"
#include "examine.hpp"
#include "json.hpp"
#include "layers.hpp"
#include "outputs.hpp"
#include "pictures.hpp"

namespace ropekit::cli {
namespace {

Exit status_of(const Findings& findings) {
  if (findings.is_inconclusive()) return Exit::inconclusive;
  return findings.faults().empty() ? Exit::success : Exit::found_something;
}

std::string as_text(const Findings& findings) {
  const Exit status = status_of(findings);
  const char* const verdict = status == Exit::success        ? "ok"
                              : status == Exit::inconclusive ? "inconclusive"
                                                             : "wrong";
  std::string text = fmt::format("{}: {}, {} tokens\n", verdict, layer_title(findings.layer),
                                 findings.tensors[0].tokens);
  for (const SharedFault& shared : findings.faults()) {
    text += fmt::format("{} ({}): {}\n  try: {}\n", name_of(shared.fault.kind),
                        fmt::join(shared.tensors, ", "), shared.fault.message, shared.fault.cure);
  }
  for (const std::string& note : findings.notes()) text += "note: " + note + "\n";
  return text;
}

Json as_json(const Findings& findings) {
  Json named = Json::array();
  for (const auto& [fault, tensors] : findings.faults()) {
    named.push_back({{"kind", name_of(fault.kind)},
                     {"tensors", tensors},
                     {"message", fault.message},
                     {"cure", fault.cure}});
  }
  Json measured = Json::object();
  for (const Examined& tensor : findings.tensors) {
    Json& own =
        measured[tensor.name] = {{"inv_freq", Json::array()}, {"differences", Json::array()}};
    for (const std::optional<double>& frequency : tensor.diagnosis.inv_freq) {
      own["inv_freq"].push_back(frequency ? Json(*frequency) : Json());
    }
    for (const Difference& difference : tensor.diagnosis.differences) {
      own["differences"].push_back(json_of(difference));
    }
  }
  return {{"ok", status_of(findings) == Exit::success},
          {"layer", findings.layer >= 0 ? Json(findings.layer) : Json(layer_word(findings.layer))},
          {"faults", named},
          {"notes", findings.notes()},
          {"measured", measured}};
}

}  // namespace

Result<Output> run_check(const Model& model, const Arguments& arguments) {
  const Result<Findings> findings = examine(model, arguments);
  ROPEKIT_TRY(findings);
  if (arguments.svg) ROPEKIT_TRY(write_picture(arguments, draw_findings(model, *findings)));
  return Output{arguments.json ? line_of(as_json(*findings)) : as_text(*findings),
                status_of(*findings)};
}

}  // namespace ropekit::cli
