// `ropekit check --svg`: for each tensor, the measured wavelengths against the model's.
#include "examine.hpp"
#include "svg.hpp"

namespace ropekit::cli::svg {
namespace {

std::string draw_tensor(const Plan& right, const Examined& tensor) {
  const Diagnosis& found = tensor.diagnosis;
  const auto pairs = static_cast<std::size_t>(right.rotary_dim / 2);
  Scales scales{std::max({pairs, found.inv_freq.size(), std::size_t{1}})};
  for (std::size_t i = 0; i < pairs; ++i) scales.include(wavelength_of(right.inv_freq[i]));
  for (const auto& frequency : found.inv_freq) scales.include(wavelength_of(frequency.value_or(0)));

  std::string line;
  for (std::size_t i = 0; i < pairs; ++i) {
    const double wavelength = wavelength_of(right.inv_freq[i]);
    if (wavelength > 0) line += format("%.1f,%.1f ", scales.x(i), scales.y(wavelength));
  }
  std::vector<bool> is_off(scales.pairs);
  for (const Difference& difference : found.differences) {
    for (const int pair : difference.pairs) is_off[static_cast<std::size_t>(pair)] = true;
    if (difference.kind == Difference::Kind::window) is_off.assign(scales.pairs, true);
  }
  std::string dots;
  for (std::size_t i = 0; i < scales.pairs; ++i) {
    const double wavelength =
        i < found.inv_freq.size() ? wavelength_of(found.inv_freq[i].value_or(0)) : 0;
    dots += wavelength > 0 ? dot(scales.x(i), scales.y(wavelength), is_off[i] ? orange : blue)
                           : dot(scales.x(i), bottom, grey);
  }
  return heading(tensor.name + ": " +
                 (found.faults.empty() ? "right" : printable(found.faults[0].message, 84))) +
         draw_axes(scales) +
         draw_legend(
             "the model",
             {{blue, "measured"}, {orange, "measured, and wrong"}, {grey, "not measured"}}) +
         polyline(line) + dots;
}

}  // namespace
}  // namespace ropekit::cli::svg

std::string ropekit::cli::draw_findings(const Model& model, const Findings& findings) {
  std::vector<std::string> panels;
  for (const Examined& tensor : findings.tensors) {
    const Result<Plan> right = model.plan(findings.layer, tensor.length);
    panels.push_back(svg::draw_tensor(right ? *right : no_rope, tensor));
  }
  return svg::page(format("%s, layer %d: measured RoPE", model.model_type, findings.layer), panels);
}
