// `ropekit check`, as text and as JSON.
#include <algorithm>

#include "describe.hpp"
#include "examine.hpp"
#include "json.hpp"
#include "layers.hpp"
#include "outputs.hpp"
#include "pictures.hpp"

namespace ropekit::cli {
namespace {

const char* kind_of(const Fault& fault) {
  constexpr const char* names[] = {
      "unrotated", "twice",   "direction", "pairing",         "window",    "axes",   "layer",
      "theta",     "scaling", "gain",      "position_offset", "precision", "unknown"};
  return names[static_cast<int>(fault.kind)];
}

// A fault, with all the tensors that show it.
struct SharedFault {
  Fault fault;
  std::vector<std::string> tensors;
};

std::vector<SharedFault> merge_faults(const Findings& findings) {
  std::vector<SharedFault> merged;
  for (const Examined& tensor : findings.tensors) {
    for (const Fault& fault : tensor.diagnosis.faults) {
      auto same = std::find_if(merged.begin(), merged.end(), [&](const SharedFault& old) {
        return old.fault.message == fault.message;
      });
      if (same == merged.end()) same = merged.insert(merged.end(), {fault, {}});
      same->tensors.push_back(tensor.name);
    }
  }
  std::stable_partition(merged.begin(), merged.end(), [](const SharedFault& shared) {
    return shared.fault.kind != Fault::Kind::unknown;
  });
  return merged;
}

// Each tensor's first note, on its rounding, and what none of them can show.
std::vector<std::string> merge_notes(const Findings& findings) {
  std::vector<std::string> notes = findings.notes;
  for (const Examined& tensor : findings.tensors) {
    const std::vector<std::string>& own = tensor.diagnosis.notes;
    if (!own.empty())
      notes.push_back(tensor.name +
                      (tensor.diagnosis.is_conclusive ? " is right; " : " shows no fault; ") +
                      own[0]);
  }
  const std::vector<std::string>& first = findings.tensors[0].diagnosis.notes;
  for (std::size_t i = 1; i < first.size(); ++i) {
    const auto has_it = [&](const Examined& tensor) {
      return std::count(tensor.diagnosis.notes.begin(), tensor.diagnosis.notes.end(), first[i]) > 0;
    };
    if (std::all_of(findings.tensors.begin(), findings.tensors.end(), has_it)) {
      notes.push_back(first[i]);
    }
  }
  return notes;
}

// One tensor that could have shown a fault is enough: `vectors` adds a short one to its long ones.
Exit status_of(const Findings& findings, const std::vector<SharedFault>& faults) {
  if (!faults.empty()) return Exit::found_something;
  const bool is_conclusive =
      std::any_of(findings.tensors.begin(), findings.tensors.end(),
                  [](const Examined& tensor) { return tensor.diagnosis.is_conclusive; });
  return is_conclusive ? Exit::success : Exit::inconclusive;
}

std::string as_text(const Findings& findings, const std::vector<SharedFault>& faults) {
  const Exit status = status_of(findings, faults);
  const char* const verdict = status == Exit::success        ? "ok"
                              : status == Exit::inconclusive ? "inconclusive"
                                                             : "wrong";
  std::string text = fmt::format("{}: {}, {} tokens\n", verdict, layer_title(findings.layer),
                                 findings.tensors[0].tokens);
  for (const SharedFault& shared : faults) {
    text += fmt::format("{} ({}): {}\n  try: {}\n", kind_of(shared.fault),
                        fmt::join(shared.tensors, ", "), shared.fault.message, shared.fault.cure);
  }
  for (const std::string& note : merge_notes(findings)) text += "note: " + note + "\n";
  return text;
}

Json as_json(const Findings& findings, const std::vector<SharedFault>& faults) {
  Json named = Json::array();
  for (const auto& [fault, tensors] : faults) {
    named.push_back({{"kind", kind_of(fault)},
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
  return {{"ok", status_of(findings, faults) == Exit::success},
          {"layer", findings.layer >= 0 ? Json(findings.layer) : Json(layer_word(findings.layer))},
          {"faults", named},
          {"notes", merge_notes(findings)},
          {"measured", measured}};
}

}  // namespace

Result<Output> run_check(const Model& model, const Arguments& arguments) {
  const Result<Findings> findings = examine(model, arguments);
  ROPEKIT_TRY(findings);
  if (arguments.svg) ROPEKIT_TRY(write_picture(arguments, draw_findings(model, *findings)));
  const std::vector<SharedFault> faults = merge_faults(*findings);
  return Output{arguments.json ? line_of(as_json(*findings, faults)) : as_text(*findings, faults),
                status_of(*findings, faults)};
}

}  // namespace ropekit::cli
