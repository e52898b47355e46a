#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace examples {

/// Points that are not finite are left out, and break the line.
struct Curve {
  std::string name;
  std::vector<double> x{};
  std::vector<double> y{};
  /// A dot at each point, and no line.
  bool dots = false;

  void add(double at, double value) {
    x.push_back(at);
    y.push_back(value);
  }
};

struct Panel {
  std::string y_label;
  std::vector<Curve> curves;
  /// The scale is logarithmic, and leaves out what is not positive.
  bool log_y = false;
};

/// Panels one above another, over the same range of x. Every string is plain text.
struct Plot {
  std::string title;
  std::string x_label;
  std::vector<Panel> panels;
};

void write_svg(const Plot& plot, const std::filesystem::path& file);

}  // namespace examples
