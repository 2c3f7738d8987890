// What both pictures share: panels of wavelength against pair, on a logarithmic scale.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "describe.hpp"

namespace ropekit::cli::svg {

inline constexpr int page_width = 760;
inline constexpr int title_height = 44;
inline constexpr int panel_height = 370;
inline constexpr const char* page_style = "font-family='sans-serif' font-size='12' fill='#222'";
// The plot within a panel.
inline constexpr double left = 76;
inline constexpr double right = 730;
inline constexpr double top = 62;
inline constexpr double bottom = 316;

// These stay apart for colour-blind readers.
inline constexpr const char* blue = "#0072b2";
inline constexpr const char* orange = "#d55e00";
inline constexpr const char* green = "#009e73";
inline constexpr const char* grey = "#bbbbbb";

inline std::string label(double x, double y, const std::string& words, const char* style = "") {
  std::string escaped;
  for (const char c : words) {
    escaped += c == '<' || c == '>' || c == '&' ? format("&#%d;", c) : std::string(1, c);
  }
  return format("<text x='%.1f' y='%.1f' %s>%s</text>\n", x, y, style, escaped);
}

inline std::string level(double y, const char* style) {
  return format("<path d='M%.1f %.1fH%.1f' %s/>\n", left, y, right, style);
}

inline std::string dot(double x, double y, const char* colour) {
  return format("<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n", x, y, colour);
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

inline std::string draw_axes(const Scales& scales) {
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

// A grey line and its name, then a dot for each colour and its name.
inline std::string draw_legend(const std::string& line,
                               const std::vector<std::pair<const char*, std::string>>& dots) {
  constexpr double y = top - 18;
  std::string svg =
      format("<path d='M%.1f %.1fh18' stroke='#999'/>\n", left, y) + label(left + 24, y + 4, line);
  double x = left + 135;
  for (const auto& [colour, name] : dots) {
    svg += dot(x, y, colour) + label(x + 9, y + 4, name);
    x += 30 + 6.5 * static_cast<double>(name.size());
  }
  return svg;
}

inline std::string heading(const std::string& words) {
  return label(left, 22, words, "font-size='13' font-weight='bold'");
}

inline std::string polyline(const std::string& points) {
  return format("<polyline points='%s' fill='none' stroke='#999'/>\n", points);
}

inline std::string page(const std::string& title, const std::vector<std::string>& panels) {
  const std::size_t height = title_height + panel_height * panels.size();
  std::string svg = format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' viewBox='0 0 %d %zu' "
      "%s>\n"
      "<rect width='100%%' height='100%%' fill='white'/>\n",
      page_width, height, page_width, height, page_style);
  svg += label(left, 28, title, "font-size='17' font-weight='bold'");
  for (std::size_t i = 0; i < panels.size(); ++i) {
    svg += format("<g transform='translate(0 %zu)'>\n%s</g>\n", title_height + panel_height * i,
                  panels[i]);
  }
  return svg + "</svg>\n";
}

}  // namespace ropekit::cli::svg
