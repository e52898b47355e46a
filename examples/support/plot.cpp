#include "support/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <stdexcept>

namespace examples {
namespace {

// The layout, in pixels.
constexpr double page_width = 820;
constexpr double left = 76;
constexpr double right = 660;
constexpr double heading_height = 56;
constexpr double panel_height = 240;
constexpr double panel_pitch = panel_height + 44;

constexpr std::string_view ink = "#22303c";
constexpr std::string_view grid_colour = "#e3e8ed";
constexpr std::array<std::string_view, 6> palette{"#2a6fae", "#d9480f", "#2b8a3e", "#862e9c", "#c99700", "#5c6770"};

struct Range {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  void include(double value) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  }
};

/// A range, widened to round numbers, and the pixels of its ends.
class Axis {
 public:
  Axis(Range range, double low_pixel, double high_pixel, double least_spacing = 0)
      : low_pixel_(low_pixel), high_pixel_(high_pixel) {
    if (range.low > range.high) range = {0, 1};
    const double size = std::max(std::abs(range.low), std::abs(range.high));
    if (range.high - range.low <= 1e-9 * size) range = {range.low - (size + 1) / 2, range.high + (size + 1) / 2};

    const double rough = (range.high - range.low) / 8;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    spacing_ = std::max(least_spacing, power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2));
    first_ = std::llround(std::floor(range.low / spacing_));
    last_ = std::llround(std::ceil(range.high / spacing_));
  }

  double pixel(double value) const {
    return std::lerp(low_pixel_, high_pixel_, (value / spacing_ - first_) / (last_ - first_));
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (auto i = first_; i <= last_; ++i) values.push_back(i * spacing_);
    return values;
  }

 private:
  double low_pixel_;
  double high_pixel_;
  double spacing_;
  long long first_;
  long long last_;
};

std::string escaped(std::string_view text) {
  std::string markup;
  for (const char letter : text) {
    if (letter == '<' || letter == '>' || letter == '&') {
      markup += fmt::format("&#{};", int{letter});
    } else {
      // XML has no way to write most control characters.
      markup += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return markup;
}

std::string label(double x, double y, std::string_view text, std::string_view style = {}) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, style, escaped(text));
}

std::string stroke(std::string_view path, std::string_view colour, double width) {
  return fmt::format("<path d='{}' fill='none' stroke='{}' stroke-width='{}'/>\n", path, colour, width);
}

double scaled(const Panel& panel, double y) { return panel.log_y ? std::log10(y) : y; }

/// Each run of points starts with a step of no length, which a round cap draws as a dot.
std::string path_of(const Curve& curve, const Panel& panel, const Axis& across, const Axis& up) {
  std::string path;
  bool continues = false;
  for (std::size_t i = 0; i < curve.x.size(); ++i) {
    const double y = scaled(panel, curve.y.at(i));
    const bool is_shown = std::isfinite(curve.x[i]) && std::isfinite(y);
    if (is_shown) {
      const std::string point = fmt::format("{:.1f} {:.1f}", across.pixel(curve.x[i]), up.pixel(y));
      path += continues ? "L" + point : "M" + point + "h0";
    }
    continues = is_shown && !curve.dots;
  }
  return path;
}

std::string draw(const Panel& panel, const Axis& across, double top) {
  Range heights;
  for (const Curve& curve : panel.curves) {
    for (const double y : curve.y) heights.include(scaled(panel, y));
  }
  const double bottom = top + panel_height;
  const Axis up(heights, bottom, top, panel.log_y ? 1 : 0);

  std::string svg;
  for (const double x : across.ticks()) {
    svg += stroke(fmt::format("M{:.1f} {}V{}", across.pixel(x), top, bottom), grid_colour, 1);
    svg += label(across.pixel(x), bottom + 18, fmt::format("{:g}", x), "text-anchor='middle'");
  }
  for (const double y : up.ticks()) {
    svg += stroke(fmt::format("M{} {:.1f}H{}", left, up.pixel(y), right), grid_colour, 1);
    svg +=
        label(left - 8, up.pixel(y) + 4, fmt::format("{:g}", panel.log_y ? std::pow(10, y) : y), "text-anchor='end'");
  }
  svg += stroke(fmt::format("M{} {}V{}H{}", left, top, bottom, right), ink, 1);
  svg += label(-(top + bottom) / 2, 22, panel.y_label, "text-anchor='middle' transform='rotate(-90)'");

  for (std::size_t i = 0; i < panel.curves.size(); ++i) {
    const Curve& curve = panel.curves[i];
    const double key = top + 10 + 20 * i;
    const std::string sample = fmt::format("M{} {}h{}", right + (curve.dots ? 24 : 16), key, curve.dots ? 0 : 16);
    svg += stroke(path_of(curve, panel, across, up) + sample, palette[i % palette.size()], curve.dots ? 6 : 2);
    svg += label(right + 40, key + 4, curve.name);
  }
  return svg;
}

}  // namespace

void write_svg(const Plot& plot, const std::filesystem::path& file) {
  Range widths;
  for (const Panel& panel : plot.panels) {
    for (const Curve& curve : panel.curves) {
      for (const double x : curve.x) widths.include(x);
    }
  }
  const Axis across(widths, left, right);
  const double bottom = heading_height + panel_pitch * plot.panels.size();

  std::ofstream out(file);
  out << fmt::format(
             "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
             "font-family='sans-serif' font-size='13' fill='{2}' stroke-linecap='round' stroke-linejoin='round'>\n",
             page_width, bottom + 12, ink)
      << "<rect width='100%' height='100%' fill='white'/>\n"
      << label(left, 32, plot.title, "font-size='18' font-weight='bold'");
  for (std::size_t i = 0; i < plot.panels.size(); ++i) {
    out << draw(plot.panels[i], across, heading_height + panel_pitch * i);
  }
  out << label((left + right) / 2, bottom - 4, plot.x_label, "text-anchor='middle'") << "</svg>\n";
  out.close();
  if (!out) throw std::runtime_error(fmt::format("cannot write {}", file.string()));
}

}  // namespace examples
