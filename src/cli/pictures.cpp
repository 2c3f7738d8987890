// The pictures of --svg: panels of wavelength against pair, on a logarithmic scale.
#include "pictures.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "describe.hpp"

namespace ropekit::cli {
namespace {
namespace svg {

constexpr int page_width = 760;
constexpr int title_height = 44;
constexpr int panel_height = 370;
constexpr const char* page_style = "font-family='sans-serif' font-size='12' fill='#222'";
// The plot within a panel.
constexpr double left = 76;
constexpr double right = 730;
constexpr double top = 62;
constexpr double bottom = 316;

// These stay apart for colour-blind readers.
constexpr const char* blue = "#0072b2";
constexpr const char* orange = "#d55e00";
constexpr const char* green = "#009e73";
constexpr const char* grey = "#bbbbbb";

std::string label(double x, double y, const std::string& words, const char* style = "") {
  std::string escaped;
  for (const char c : words) {
    escaped += c == '<' || c == '>' || c == '&' ? fmt::format("&#{:d};", c) : std::string(1, c);
  }
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, style, escaped);
}

std::string level(double y, const char* style) {
  return fmt::format("<path d='M{:.1f} {:.1f}H{:.1f}' {}/>\n", left, y, right, style);
}

std::string dot(double x, double y, const char* colour) {
  return fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'/>\n", x, y, colour);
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
                 power < 4 ? fmt::format("{:g}", value) : fmt::format("1e{}", power),
                 "text-anchor='end'");
  }
  for (std::size_t pair = 0; pair < scales.pairs; pair += (scales.pairs + 7) / 8) {
    svg += label(scales.x(pair), bottom + 18, std::to_string(pair), "text-anchor='middle'");
  }
  svg += label((left + right) / 2, bottom + 36, "pair", "text-anchor='middle'");
  return svg + label(-(top + bottom) / 2, 26, "wavelength in tokens",
                     "text-anchor='middle' transform='rotate(-90)'");
}

// A grey line and its name, then a dot for each colour and its name.
std::string draw_legend(const std::string& line,
                        const std::vector<std::pair<const char*, std::string>>& dots) {
  constexpr double y = top - 18;
  std::string svg = fmt::format("<path d='M{:.1f} {:.1f}h18' stroke='#999'/>\n", left, y) +
                    label(left + 24, y + 4, line);
  double x = left + 135;
  for (const auto& [colour, name] : dots) {
    svg += dot(x, y, colour) + label(x + 9, y + 4, name);
    x += 30 + 6.5 * static_cast<double>(name.size());
  }
  return svg;
}

std::string heading(const std::string& words) {
  return label(left, 22, words, "font-size='13' font-weight='bold'");
}

std::string polyline(const std::string& points) {
  return fmt::format("<polyline points='{}' fill='none' stroke='#999'/>\n", points);
}

std::string page(const std::string& title, const std::vector<std::string>& panels) {
  const std::size_t height = title_height + panel_height * panels.size();
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' viewBox='0 0 {} {}' "
      "{}>\n"
      "<rect width='100%' height='100%' fill='white'/>\n",
      page_width, height, page_width, height, page_style);
  svg += label(left, 28, title, "font-size='17' font-weight='bold'");
  for (std::size_t i = 0; i < panels.size(); ++i) {
    svg += fmt::format("<g transform='translate(0 {})'>\n{}</g>\n", title_height + panel_height * i,
                       panels[i]);
  }
  return svg + "</svg>\n";
}

// These two are indexed by PairScaling::Band.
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

std::string draw_plan(const Model& model, std::size_t index) {
  const Spec& spec = model.specs()[index];
  const std::vector<PairScaling> pairs = compare_with_unscaled(spec, model.plans()[index]);
  const double context = trained_context(model, spec);
  Scales scales{pairs.size()};
  scales.include(context);
  for (const PairScaling& pair : pairs) {
    scales.include(pair.wavelength);
    scales.include(pair.unscaled_wavelength);
  }

  std::string svg = heading(
      fmt::format("plan {}: {}, theta {:.10g}; {}", index, named_scheme(spec.scaling).rope_type,
                  spec.theta, printable(layers_with(model.layers(), static_cast<int>(index)), 44)));
  svg += draw_axes(scales) + draw_bands(pairs);
  if (context > 0) {
    svg += level(scales.y(context), "stroke='#222' stroke-dasharray='5 4'");
    svg += label(left + 6, scales.y(context) - 6,
                 fmt::format("trained context: {:.0f} tokens", context));
  }
  std::string line;
  std::string dots;
  std::string shade;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const PairScaling& pair = pairs[i];
    if (pair.unscaled_wavelength > 0) {
      line += fmt::format("{:.1f},{:.1f} ", scales.x(i), scales.y(pair.unscaled_wavelength));
    }
    if (pair.band == PairScaling::stopped) {  // no wavelength to plot: shade the pair's column
      const double width = scales.x(1) - scales.x(0);
      shade += fmt::format("M{:.2f} {:.1f}h{:.2f}V{:.1f}h-{:.2f}z", scales.x(i) - width / 2, top,
                           width, bottom, width);
    } else {
      dots += dot(scales.x(i), scales.y(pair.wavelength), colours[pair.band]);
    }
  }
  svg +=
      fmt::format("<path d='{}' fill='{}' opacity='0.4'/>\n", shade, colours[PairScaling::stopped]);
  return svg + polyline(line) + dots;
}

std::string draw_tensor(const Plan& expected, const Examined& tensor) {
  const Diagnosis& found = tensor.diagnosis;
  const auto pairs = static_cast<std::size_t>(expected.rotary_dim / 2);
  Scales scales{std::max({pairs, found.inv_freq.size(), std::size_t{1}})};
  for (std::size_t i = 0; i < pairs; ++i) scales.include(wavelength_of(expected.inv_freq[i]));
  for (const auto& frequency : found.inv_freq) scales.include(wavelength_of(frequency.value_or(0)));

  std::string line;
  for (std::size_t i = 0; i < pairs; ++i) {
    const double wavelength = wavelength_of(expected.inv_freq[i]);
    if (wavelength > 0) line += fmt::format("{:.1f},{:.1f} ", scales.x(i), scales.y(wavelength));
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

}  // namespace svg
}  // namespace

std::string draw_plans(const Model& model) {
  std::vector<std::string> panels;
  panels.reserve(model.plans().size());
  for (std::size_t i = 0; i < model.plans().size(); ++i) {
    panels.push_back(svg::draw_plan(model, i));
  }
  return svg::page(
      model.model_type + (panels.empty() ? ": no layer rotates" : ": RoPE wavelengths"), panels);
}

std::string draw_findings(const Model& model, const Findings& findings) {
  std::vector<std::string> panels;
  for (const Examined& tensor : findings.tensors) {
    const Result<Plan> expected = model.plan(findings.layer, tensor.length);
    panels.push_back(svg::draw_tensor(expected ? *expected : no_rope, tensor));
  }
  return svg::page(
      fmt::format("{}, {}: measured RoPE", model.model_type, layer_title(findings.layer)), panels);
}

bool is_own_picture(std::string_view first_line) {
  return first_line.starts_with(
             fmt::format("<svg xmlns='http://www.w3.org/2000/svg' width='{}'", svg::page_width)) &&
         first_line.find(svg::page_style) != std::string_view::npos;
}

}  // namespace ropekit::cli
