#include "picture.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <numbers>
#include <stdexcept>
#include <string>

namespace {

// The layout, in pixels.
constexpr double page_width = 760;
constexpr double page_height = 700;
constexpr double left = 56;
constexpr double top = 76;
constexpr double side = 576;

constexpr std::string_view ink = "#22303c";
constexpr std::string_view path_colour = "#d9480f";

/// The region where the function is below `level`. Highest first, so that each is painted over the one before.
struct Band {
  double level;
  std::string_view colour;
};
constexpr std::string_view colour_above_all = "#f7fbff";
constexpr std::array bands{Band{1000, "#e9f2fb"}, Band{300, "#d9e8f6"}, Band{100, "#c6dcf0"}, Band{30, "#abd0e8"},
                           Band{10, "#8bbfdf"},   Band{3, "#68aad4"},   Band{1, "#4792c6"},   Band{0.1, "#2a6fae"}};

/// The part of one axis that is shown.
struct Range {
  double low;
  double high;

  void include(double value) {
    low = std::min(low, value - 0.3);
    high = std::max(high, value + 0.3);
  }
  double fraction(double value) const { return (value - low) / (high - low); }

  /// A few round values.
  std::vector<double> ticks() const {
    const double span = high - low;
    const double power = std::pow(10, std::floor(std::log10(span / 2)));
    const double spacing = span / power > 10 ? 5 * power : power;
    std::vector<double> values;
    for (auto i = std::lround(std::ceil(low / spacing)); i * spacing <= high; ++i) values.push_back(i * spacing);
    return values;
  }
};

struct View {
  Range x{-1, 2};
  Range y{-0.5, 2.5};

  Point pixel(Point point) const { return {left + side * x.fraction(point.x), top + side * (1 - y.fraction(point.y))}; }
};

std::string label(Point at, std::string_view text, std::string_view style = {}) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", at.x, at.y, style, text);
}

std::string rectangle(Point corner, double size, std::string_view fill, std::string_view stroke = "none") {
  return fmt::format("<rect x='{0}' y='{1}' width='{2}' height='{2}' fill='{3}' stroke='{4}'/>\n", corner.x, corner.y,
                     size, fill, stroke);
}

std::string dot(Point at, double radius, std::string_view fill, std::string_view stroke) {
  return fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='{}' fill='{}' stroke='{}' stroke-width='1.5'/>\n", at.x, at.y,
                     radius, fill, stroke);
}

/// Leaves out each point that is within a pixel of the one before.
std::string coordinates(const std::vector<Point>& points, const View& view) {
  std::string text;
  Point last;
  for (const Point point : points) {
    const Point pixel = view.pixel(point);
    if (!text.empty() && std::hypot(pixel.x - last.x, pixel.y - last.y) < 1) continue;
    text += fmt::format("{:.1f},{:.1f} ", pixel.x, pixel.y);
    last = pixel;
  }
  return text;
}

/// (1 - x)^2 + 100 (y - x^2)^2 = level has the two branches y = x^2 +- sqrt(level - (1 - x)^2) / 10.
std::vector<Point> contour(double level, Range shown) {
  constexpr int samples = 200;
  const double from = std::max(1 - std::sqrt(level), shown.low);
  const double to = std::min(1 + std::sqrt(level), shown.high);
  std::vector<Point> points;
  for (int i = 0; i < samples; ++i) {
    const double angle = 2 * std::numbers::pi * i / samples;
    const double x = std::lerp(from, to, (1 + std::cos(angle)) / 2);
    const double half_width = std::sqrt(std::max(0.0, level - (1 - x) * (1 - x))) / 10;
    points.push_back({x, x * x + std::copysign(half_width, std::sin(angle))});
  }
  return points;
}

std::string contours(const View& view) {
  std::string svg = fmt::format("<clipPath id='plot'>{}</clipPath>\n", rectangle({left, top}, side, "black"));
  svg += rectangle({left, top}, side, colour_above_all);
  for (const auto& [level, colour] : bands) {
    svg += fmt::format("<polygon clip-path='url(#plot)' fill='{}' stroke='white' stroke-width='0.6' points='{}'/>\n",
                       colour, coordinates(contour(level, view.x), view));
  }
  return svg;
}

std::string axes(const View& view) {
  std::string svg = rectangle({left, top}, side, "none", ink);
  for (const double x : view.x.ticks()) {
    const Point at = view.pixel({x, view.y.low});
    svg += fmt::format("<path d='M{:.1f} {:.1f}v5' stroke='{}'/>\n", at.x, at.y, ink);
    svg += label({at.x, at.y + 20}, fmt::format("{:g}", x), "text-anchor='middle'");
  }
  for (const double y : view.y.ticks()) {
    const Point at = view.pixel({view.x.low, y});
    svg += fmt::format("<path d='M{:.1f} {:.1f}h-5' stroke='{}'/>\n", at.x, at.y, ink);
    svg += label({at.x - 9, at.y + 4}, fmt::format("{:g}", y), "text-anchor='end'");
  }
  svg += label({left + side / 2, top + side + 38}, "x", "font-style='italic' text-anchor='middle'");
  return svg + label({left - 40, top + side / 2}, "y", "font-style='italic'");
}

std::string legend() {
  constexpr double swatch = 22;
  Point at{left + side + 20, top + 24};
  std::string svg = label({at.x, top + 12}, "z below");
  for (const auto& [level, colour] : bands) {
    svg += rectangle(at, swatch, colour) + label({at.x + swatch + 8, at.y + 16}, fmt::format("{}", level));
    at.y += swatch;
  }
  return svg;
}

std::string trail(const std::vector<Point>& path, const View& view) {
  std::string svg =
      fmt::format("<polyline fill='none' stroke='{}' stroke-width='2' stroke-linejoin='round' points='{}'/>\n",
                  path_colour, coordinates(path, view));
  // The first steps are long enough to tell apart.
  for (std::size_t i = 1; i < std::min<std::size_t>(path.size(), 10); ++i) {
    svg += dot(view.pixel(path[i]), 3, path_colour, "none");
  }
  const auto mark = [&](Point point, std::string_view text, std::string_view fill, std::string_view stroke) {
    const Point at = view.pixel(point);
    svg += dot(at, 5, fill, stroke) + label({at.x + 9, at.y + 17}, text, "font-weight='bold'");
  };
  mark(path.front(), "start", "white", path_colour);
  mark(path.back(), "end", path_colour, "white");
  return svg;
}

}  // namespace

void draw_path(const std::vector<Point>& path, std::string_view caption, const std::filesystem::path& file) {
  View view;
  for (const auto [x, y] : path) {
    view.x.include(x);
    view.y.include(y);
  }

  std::ofstream out(file);
  out << fmt::format(
             "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
             "font-family='sans-serif' font-size='13' fill='{2}'>\n",
             page_width, page_height, ink)
      << "<rect width='100%' height='100%' fill='white'/>\n"
      << label({left, 34}, "Gradient descent on z = (1 − x)² + 100 (y − x²)²", "font-size='18' font-weight='bold'")
      << label({left, 58}, caption) << contours(view) << axes(view) << legend() << trail(path, view) << "</svg>\n";
  out.close();
  if (!out) throw std::runtime_error(fmt::format("cannot write {}", file.string()));
}
