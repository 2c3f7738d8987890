// `ropekit plan --svg`: for each plan, the wavelength of every pair on a logarithmic scale.
#include <algorithm>

#include "commands.hpp"
#include "describe.hpp"
#include "ropekit/config/text.hpp"

namespace ropekit::cli {
namespace {

constexpr int page_width = 760;
constexpr int title_height = 44;
constexpr int panel_height = 370;
// The plot within a panel.
constexpr double left = 76;
constexpr double right = 730;
constexpr double top = 62;
constexpr double bottom = 316;

// By PairScaling::Band. These stay apart for colour-blind readers.
constexpr const char* colours[] = {"#0072b2", "#d55e00", "#009e73", "#bbbbbb"};
constexpr const char* band_names[] = {"unscaled", "slowed by the factor",
                                      "scaled by its own amount", "does not turn"};

std::string label(double x, double y, const std::string& words, const char* style = "") {
  std::string escaped;
  for (const char c : words) {
    escaped += c == '<' || c == '>' || c == '&' ? format("&#%d;", c) : std::string(1, c);
  }
  return format("<text x='%.1f' y='%.1f' %s>%s</text>\n", x, y, style, escaped);
}

std::string level(double y, const char* style) {
  return format("<path d='M%.1f %.1fH%.1f' %s/>\n", left, y, right, style);
}

std::string dot(double x, double y, PairScaling::Band band) {
  return format("<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n", x, y, colours[band]);
}

// From pair numbers and wavelengths to the page.
struct Scales {
  std::size_t pairs;
  int lowest = 0;  // powers of ten
  int highest = 1;

  void include(double wavelength) {
    if (wavelength <= 0) return;
    const double power = std::clamp(std::log10(wavelength), -3.0, 40.0);
    lowest = std::min(lowest, static_cast<int>(std::floor(power)));
    highest = std::max(highest, static_cast<int>(std::ceil(power + 0.2)));
  }
  double x(std::size_t pair) const {
    return left + (right - left) * (static_cast<double>(pair) + 0.5) / static_cast<double>(pairs);
  }
  double y(double wavelength) const {
    const double share = (std::log10(wavelength) - lowest) / (highest - lowest);
    return bottom - (bottom - top) * std::min(share, 1.0);
  }
};

std::string draw_axes(const Scales& scales) {
  std::string svg;
  const int step = 1 + (scales.highest - scales.lowest) / 12;
  for (int power = scales.lowest; power <= scales.highest; power += step) {
    const double value = std::pow(10, power);
    svg += level(scales.y(value), "stroke='#e4e4e4'");
    svg += label(left - 8, scales.y(value) + 4,
                 power < 4 ? format("%g", value) : format("1e%d", power), "text-anchor='end'");
  }
  for (std::size_t pair = 0; pair < scales.pairs; pair += (scales.pairs + 7) / 8) {
    svg += label(scales.x(pair), bottom + 18, std::to_string(pair), "text-anchor='middle'");
  }
  svg += label((left + right) / 2, bottom + 36, "pair", "text-anchor='middle'");
  return svg + label(-(top + bottom) / 2, 26, "wavelength in tokens",
                     "text-anchor='middle' transform='rotate(-90)'");
}

std::string draw_legend(const std::vector<PairScaling>& pairs) {
  constexpr double y = top - 18;
  std::string svg = format("<path d='M%.1f %.1fh18' stroke='#999'/>\n", left, y) +
                    label(left + 24, y + 4, "before scaling");
  double x = left + 135;
  for (const auto band :
       {PairScaling::kept, PairScaling::other, PairScaling::by_factor, PairScaling::stopped}) {
    if (std::none_of(pairs.begin(), pairs.end(), [&](auto pair) { return pair.band == band; })) {
      continue;
    }
    const std::string name = band_names[band];
    svg += dot(x, y, band) + label(x + 9, y + 4, name);
    x += 30 + 6.5 * static_cast<double>(name.size());
  }
  return svg;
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
      label(left, 22,
            format("plan %zu: %s, theta %.10g; %s", index, detail::scheme_name(spec.scaling),
                   spec.theta, detail::printable(layers_with(model, static_cast<int>(index)), 44)),
            "font-size='13' font-weight='bold'");
  svg += draw_axes(scales) + draw_legend(pairs);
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
      dots += dot(scales.x(i), scales.y(pair.wavelength), pair.band);
    }
  }
  svg += format("<path d='%s' fill='%s' opacity='0.4'/>\n", shade, colours[PairScaling::stopped]);
  return svg + format("<polyline points='%s' fill='none' stroke='#999'/>\n", line) + dots;
}

}  // namespace

std::string draw_plans(const Model& model) {
  const std::size_t panels = model.plans().size();
  const std::size_t height = title_height + panel_height * panels;
  std::string svg = format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' viewBox='0 0 %d %zu' "
      "font-family='sans-serif' font-size='12' fill='#222'>\n"
      "<rect width='100%%' height='100%%' fill='white'/>\n",
      page_width, height, page_width, height);
  svg +=
      label(left, 28, model.model_type + (panels > 0 ? ": RoPE wavelengths" : ": no layer rotates"),
            "font-size='17' font-weight='bold'");
  for (std::size_t i = 0; i < panels; ++i) {
    svg += format("<g transform='translate(0 %zu)'>\n%s</g>\n", title_height + panel_height * i,
                  draw_panel(model, i));
  }
  return svg + "</svg>\n";
}

}  // namespace ropekit::cli
