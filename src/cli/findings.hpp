// The verdict on some tensors of one layer, for `ropekit check` and for Python.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ropekit/diagnose/dump.hpp"

namespace ropekit::cli {

struct Examined {
  std::string name{};  // of the tensor
  std::int64_t tokens{};
  std::int64_t length{};  // of the sequence that the plan is for
  Diagnosis diagnosis{};
};

// A fault, with all the tensors that show it.
struct SharedFault {
  Fault fault;
  std::vector<std::string> tensors;
};

struct Findings {
  int layer = 0;
  std::vector<Examined> tensors{};
  std::vector<std::string> input_notes{};  // on how the input was read

  // Diagnoses tensors that met in one attention. A `length` of 0 is left to their positions. Q may
  // come before a longer K and have no positions: its tokens are then the last of K's sequences.
  Status add(const Model& model, std::vector<Dump> dumps, std::int64_t length);

  std::vector<SharedFault> faults() const;
  std::vector<std::string> notes() const;
  // Whether there is no fault, but no tensor could have shown one.
  bool is_inconclusive() const;
  // Those of the notes that say what the tensors lack, if the verdict is inconclusive.
  std::vector<std::string> blind_spots() const;
};

}  // namespace ropekit::cli
