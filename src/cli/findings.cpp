#include "findings.hpp"

#include <algorithm>

#include "ropekit/diagnose.hpp"

namespace ropekit::cli {
namespace {

bool holds(const std::vector<std::string>& notes, const std::string& note) {
  return std::find(notes.begin(), notes.end(), note) != notes.end();
}

}  // namespace

Status Findings::add(const Model& model, std::span<const Dump> dumps, std::int64_t length) {
  const Result<std::vector<Diagnosis>> found = diagnose(model, layer, dumps, length);
  ROPEKIT_TRY(found);
  double last = 0;
  for (const Dump& dump : dumps) {
    for (const double position : dump.positions) last = std::max(last, position);
  }
  if (length == 0) length = static_cast<std::int64_t>(last) + 1;
  for (std::size_t i = 0; i < dumps.size(); ++i) {
    tensors.push_back({dumps[i].name, dumps[i].tokens, length, (*found)[i]});
  }
  return {};
}

std::vector<SharedFault> Findings::faults() const {
  std::vector<SharedFault> merged;
  for (const bool wants_unknown : {false, true}) {
    for (const Examined& tensor : tensors) {
      for (const Fault& fault : tensor.diagnosis.faults) {
        if ((fault.kind == Fault::Kind::unknown) != wants_unknown) continue;
        auto same = std::find_if(merged.begin(), merged.end(), [&](const SharedFault& old) {
          return old.fault.message == fault.message;
        });
        if (same == merged.end()) same = merged.insert(merged.end(), {fault, {}});
        same->tensors.push_back(tensor.name);
      }
    }
  }
  return merged;
}

// Each tensor's first note is on its rounding. A later one counts only if all tensors have it, or
// if it is a reason for an inconclusive verdict.
std::vector<std::string> Findings::notes() const {
  std::vector<std::string> merged = input_notes;
  for (const Examined& tensor : tensors) {
    const Diagnosis& own = tensor.diagnosis;
    if (own.notes.empty()) continue;
    merged.push_back(tensor.name + (own.is_conclusive ? " is right; " : " shows no fault; ") +
                     own.notes[0]);
  }
  const std::vector<std::string> reasons = blind_spots();
  for (const Examined& tensor : tensors) {
    for (std::size_t i = 1; i < tensor.diagnosis.notes.size(); ++i) {
      const std::string& note = tensor.diagnosis.notes[i];
      const bool is_shared = std::all_of(tensors.begin(), tensors.end(), [&](const Examined& each) {
        return holds(each.diagnosis.notes, note);
      });
      if ((is_shared || holds(reasons, note)) && !holds(merged, note)) merged.push_back(note);
    }
  }
  return merged;
}

// One tensor that could have shown a fault is enough: `vectors` adds a short one to its long ones.
bool Findings::is_inconclusive() const {
  return std::all_of(tensors.begin(), tensors.end(), [](const Examined& tensor) {
    return tensor.diagnosis.faults.empty() && !tensor.diagnosis.is_conclusive;
  });
}

std::vector<std::string> Findings::blind_spots() const {
  std::vector<std::string> spots;
  if (!is_inconclusive()) return spots;
  for (const Examined& tensor : tensors) {
    for (const std::string& note : tensor.diagnosis.notes) {
      if (note.starts_with("this dump cannot show") && !holds(spots, note)) spots.push_back(note);
    }
  }
  return spots;
}

}  // namespace ropekit::cli
