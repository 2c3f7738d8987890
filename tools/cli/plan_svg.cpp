// `ropekit plan --svg`: for each plan, the wavelength of every pair on a logarithmic scale.
#include <algorithm>

#include "commands.hpp"
#include "svg.hpp"

namespace ropekit::cli::svg {
namespace {

// By PairScaling::Band.
constexpr const char* colours[] = {blue, orange, green, grey};
constexpr const char* band_names[] = {"unscaled", "slowed by the factor",
                                      "scaled by its own amount", "does not turn"};

std::string draw_bands(const std::vector<PairScaling>& pairs) {
  std::vector<std::pair<const char*, std::string>> dots;
  for (const auto band :
       {PairScaling::kept, PairScaling::other, PairScaling::by_factor, PairScaling::stopped}) {
    if (std::any_of(pairs.begin(), pairs.end(), [&](auto pair) { return pair.band == band; })) {
      dots.emplace_back(colours[band], band_names[band]);
    }
  }
  return draw_legend("before scaling", dots);
}

std::string draw_panel(const Model& model, std::size_t index) {
  const Spec& spec = model.specs()[index];
  const std::vector<PairScaling> pairs = compare_with_unscaled(spec, model.plans()[index]);
  const double context = trained_context(model, spec);
  Scales scales{pairs.size()};
  scales.include(context);
  for (const PairScaling& pair : pairs) {
    scales.include(pair.wavelength);
    scales.include(pair.unscaled_wavelength);
  }

  std::string svg =
      heading(format("plan %zu: %s, theta %.10g; %s", index, named_scheme(spec.scaling).rope_type,
                     spec.theta, printable(layers_with(model, static_cast<int>(index)), 44)));
  svg += draw_axes(scales) + draw_bands(pairs);
  if (context > 0) {
    svg += level(scales.y(context), "stroke='#222' stroke-dasharray='5 4'");
    svg += label(left + 6, scales.y(context) - 6, format("trained context: %.0f tokens", context));
  }
  std::string line;
  std::string dots;
  std::string shade;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const PairScaling& pair = pairs[i];
    if (pair.unscaled_wavelength > 0) {
      line += format("%.1f,%.1f ", scales.x(i), scales.y(pair.unscaled_wavelength));
    }
    if (pair.band == PairScaling::stopped) {  // no wavelength to plot: shade the pair's column
      const double width = scales.x(1) - scales.x(0);
      shade +=
          format("M%.2f %.1fh%.2fV%.1fh-%.2fz", scales.x(i) - width / 2, top, width, bottom, width);
    } else {
      dots += dot(scales.x(i), scales.y(pair.wavelength), colours[pair.band]);
    }
  }
  svg += format("<path d='%s' fill='%s' opacity='0.4'/>\n", shade, colours[PairScaling::stopped]);
  return svg + polyline(line) + dots;
}

}  // namespace
}  // namespace ropekit::cli::svg

std::string ropekit::cli::draw_plans(const Model& model) {
  std::vector<std::string> panels;
  panels.reserve(model.plans().size());
  for (std::size_t i = 0; i < model.plans().size(); ++i) {
    panels.push_back(svg::draw_panel(model, i));
  }
  return svg::page(
      model.model_type + (panels.empty() ? ": no layer rotates" : ": RoPE wavelengths"), panels);
}
