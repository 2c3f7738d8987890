#include "findings.hpp"

#include <algorithm>

#include "ropekit/diagnose.hpp"

namespace ropekit::cli {
namespace {

bool holds(const std::vector<std::string>& notes, const std::string& note) {
  return std::find(notes.begin(), notes.end(), note) != notes.end();
}

std::int64_t tokens_of_each(const Dump& dump) {
  return dump.tokens / std::max<std::int64_t>(dump.sequences, 1);
}

// The positions of the last `count` tokens of each sequence.
std::vector<double> newest_positions(const Dump& dump, std::int64_t count) {
  const std::int64_t each = tokens_of_each(dump);
  std::vector<double> kept;
  for (std::int64_t i = 0; i < std::ssize(dump.positions); ++i) {
    if (i % each >= each - count) kept.push_back(dump.positions[static_cast<std::size_t>(i)]);
  }
  return kept;
}

// The last `count` tokens of each sequence, which lie at `positions`.
Dump newest_tokens(const Dump& dump, std::int64_t count, std::span<const double> positions) {
  Dump newest = dump;
  newest.tokens = dump.sequences * count;
  newest.positions = positions;
  newest.read = [read = dump.read, each = tokens_of_each(dump), count](
                    std::int64_t token, std::int64_t head, float* before, float* after) {
    read(token / count * each + each - count + token % count, head, before, after);
  };
  return newest;
}

// Whether a token lies before its predecessor on every axis, as in packed or padded sequences and
// in a cache that wraps around.
bool steps_back(const Dump& dump) {
  const auto tokens = static_cast<std::size_t>(dump.tokens);
  for (std::size_t token = 0; token < tokens; ++token) {
    bool is_earlier = token % static_cast<std::size_t>(tokens_of_each(dump)) != 0;
    for (std::size_t i = token; is_earlier && i < dump.positions.size(); i += tokens) {
      is_earlier = dump.positions[i] < dump.positions[i - 1];
    }
    if (is_earlier) return true;
  }
  return false;
}

// The largest position plus one. The diagnosis refuses what lies outside the limit.
std::int64_t reach_of(const std::vector<Dump>& dumps) {
  double last = 0;
  for (const Dump& dump : dumps) {
    for (const double position : dump.positions) {
      if (position > last && position <= max_position) last = position;
    }
  }
  return static_cast<std::int64_t>(last) + 1;
}

}  // namespace

Status Findings::add(const Model& model, std::vector<Dump> dumps, std::int64_t length) {
  std::vector<double> query_positions;
  std::vector<double> key_positions;
  const std::int64_t queries = dumps.size() == 2 ? tokens_of_each(dumps[0]) : 0;
  if (queries > 0 && queries < tokens_of_each(dumps[1])) {
    Dump& q = dumps[0];
    Dump& k = dumps[1];
    const std::string newest = "the last " + std::to_string(queries) + " of the " +
                               std::to_string(tokens_of_each(k)) + " tokens of " + k.name;
    const bool is_in_order = !steps_back(k);
    if (q.positions.empty()) {
      if (!is_in_order) {
        return detail::argument_error(
            "{} has fewer tokens than {}, whose positions step back, so its last tokens need not "
            "be the newest; check each with positions of its own, which a file names q_positions "
            "and k_positions",
            q.name.c_str(), k.name.c_str());
      }
      query_positions = newest_positions(k, queries);
      q.positions = query_positions;
      input_notes.push_back(q.name + " is taken to be " + newest + " in each sequence");
    }
    const Result<Plan> first_plan = model.plan(layer, 1);
    if (length == 0 && first_plan && reach_of(dumps) > first_plan->max_length) {
      if (!is_in_order) {
        return detail::argument_error(
            "cached keys may have the plan of a shorter sequence, and those in {} are not in "
            "order; check only the new ones, or give the length that all were rotated for",
            k.name.c_str());
      }
      key_positions = newest_positions(k, queries);
      k = newest_tokens(k, queries, key_positions);
      input_notes.push_back("only " + newest +
                            " are checked: cached keys may have the plan of a shorter sequence");
    }
  }
  const Result<std::vector<Diagnosis>> found = diagnose(model, layer, dumps, length);
  ROPEKIT_TRY(found);
  if (length == 0) length = reach_of(dumps);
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
    for (std::size_t i = 1; i < tensor.diagnosis.notes.size(); ++i) {
      const std::string& note = tensor.diagnosis.notes[i];
      // Only the note on a permutation that Q and K share names no lack.
      if (!note.ends_with("changes no score") && !holds(spots, note)) spots.push_back(note);
    }
  }
  return spots;
}

}  // namespace ropekit::cli
