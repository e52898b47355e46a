// Matrix products of many shapes, in both float types and with either operand transposed, in the order of gemm.py.

#include <array>

#include "sweep.h"

namespace {

/// With one row or one column, that operand is a vector. The extents over 16 follow `--scale`.
struct Product {
  const char* name;
  std::int64_t rows, depth, columns;
};

constexpr auto products = std::to_array<Product>({
    {"square_64", 64, 64, 64},
    {"square_256", 256, 256, 256},
    {"square_1024", 1024, 1024, 1024},
    {"odd", 1000, 1023, 513},
    {"tall_64", 20'000, 64, 64},
    {"tall_8", 4096, 512, 8},
    {"wide_64", 64, 64, 20'000},
    {"wide_8", 8, 512, 4096},
    {"deep_32", 32, 100'000, 32},
    {"deep_128", 128, 8192, 128},
    {"shallow", 1024, 8, 1024},
    {"vector_256", 256, 256, 1},
    {"vector_2048", 2048, 2048, 1},
    {"vector_left", 1, 1024, 4096},
});

kr::Variable operand(Maker& m, std::int64_t rows, std::int64_t columns, bool is_transposed, bool is_float64) {
  const auto scaled = [&](std::int64_t extent) { return extent > 16 ? m.n(extent) : extent; };
  const auto make = [&](const kr::Shape& shape) { return is_float64 ? m.f64(shape) : m.f32(shape); };
  if (rows == 1 || columns == 1) return make({scaled(rows * columns)});
  return is_transposed ? kr::transpose(make({scaled(columns), scaled(rows)})) : make({scaled(rows), scaled(columns)});
}

}  // namespace

void add_gemm(Table& t) {
  for (const Product& p : products) {
    for (const bool is_float64 : {false, true}) {
      for (const std::string layout : {"nn", "tn", "nt"}) {
        const bool left = layout[0] == 't', right = layout[1] == 't';
        if ((left && p.rows == 1) || (right && p.columns == 1)) continue;
        t.add(std::string("gemm.") + p.name + "_" + layout + (is_float64 ? "_f64" : ""), [=](Maker& m) {
          const auto a = operand(m, p.rows, p.depth, left, is_float64);
          return kr::dot(a, operand(m, p.depth, p.columns, right, is_float64));
        });
      }
    }
  }
}
