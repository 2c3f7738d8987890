// `ropekit check` on arrays.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "bindings.hpp"
#include "findings.hpp"
#include "layers.hpp"
#include "pictures.hpp"
#include "state.hpp"

namespace ropekit::python {
namespace {

using Strings = std::vector<std::string>;
// A name, the values before and after the rotation, and the positions.
using DumpArrays = std::tuple<std::string, Array, Array, Array>;
// A kind, a message, a cure, and the tensors that show it.
using FaultFields = std::tuple<std::string, std::string, std::string, Strings>;

// `array` is [batch, tokens, heads, dims], and `token` counts through the whole batch.
void read_head(const Array& array, std::int64_t token, std::int64_t head, float* values) {
  const auto tokens = static_cast<std::int64_t>(array.shape(1));
  const float* const first = static_cast<const float*>(array.data()) +
                             token / tokens * array.stride(0) + token % tokens * array.stride(1) +
                             head * array.stride(2);
  const auto dims = static_cast<std::int64_t>(array.shape(3));
  for (std::int64_t dim = 0; dim < dims; ++dim) values[dim] = first[dim * array.stride(3)];
}

Dump dump_of(const DumpArrays& arrays, const std::vector<double>& positions) {
  const Array& before = std::get<1>(arrays);
  const Array& after = std::get<2>(arrays);
  Dump dump;
  dump.name = std::get<0>(arrays);
  dump.sequences = static_cast<std::int64_t>(before.shape(0));
  dump.tokens = static_cast<std::int64_t>(before.shape(0) * before.shape(1));
  dump.heads = static_cast<std::int64_t>(before.shape(2));
  dump.head_dim = static_cast<int>(std::min<std::size_t>(before.shape(3), 1 << 30));
  dump.positions = positions;
  dump.read = [&](std::int64_t token, std::int64_t head, float* x, float* y) {
    read_head(before, token, head, x);
    read_head(after, token, head, y);
  };
  return dump;
}

// Returns the faults, the notes, the blind spots and the chart.
std::tuple<std::vector<FaultFields>, Strings, Strings, std::string> diagnose_arrays(
    const ModelState& state, const std::string& word, const std::vector<DumpArrays>& all,
    std::int64_t length) {
  const std::optional<int> layer = cli::layer_of_word(word);
  if (!layer) throw Refusal("there is no layer " + word);
  std::vector<std::vector<double>> positions;
  positions.reserve(all.size());
  std::vector<Dump> dumps;
  for (const DumpArrays& arrays : all) {
    positions.push_back(copy_of<double, double>(std::get<3>(arrays)));
    dumps.push_back(dump_of(arrays, positions.back()));
  }
  cli::Findings findings{*layer};
  require(findings.add(state.model, dumps, length != 0 ? length : state.length));
  std::vector<FaultFields> faults;
  for (const auto& [fault, tensors] : findings.faults()) {
    faults.emplace_back(name_of(fault.kind), fault.message, fault.cure, tensors);
  }
  return {faults, findings.notes(), findings.blind_spots(),
          cli::draw_findings(state.model, findings)};
}

}  // namespace

void bind_diagnose(nb::module_& module) {
  module.def("diagnose", diagnose_arrays, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace ropekit::python
