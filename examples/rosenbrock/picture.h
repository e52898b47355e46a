#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

struct Point {
  double x = 0;
  double y = 0;
};

/// Writes an SVG of `path` over the contours of Rosenbrock's function. `caption` is SVG markup.
void draw_path(const std::vector<Point>& path, std::string_view caption, const std::filesystem::path& file);
