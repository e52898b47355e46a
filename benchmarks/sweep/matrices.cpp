// Linear algebra beyond the group "linalg", in the order of matrices.py.

#include "sweep.h"

namespace {

using List = std::vector<kr::Variable>;
constexpr auto float32 = kr::DType::Float32;

/// A batch of 0 is none. Sides up to 4 do not follow the scale.
kr::Shape shape_for(const Maker& m, std::int64_t batch, std::int64_t rows, std::int64_t columns) {
  const auto side = [&](std::int64_t extent) { return extent > 4 ? m.n(extent) : extent; };
  return batch > 0 ? kr::Shape{m.n(batch), side(rows), side(columns)} : kr::Shape{side(rows), side(columns)};
}

void add_orthogonal(Table& t) {
  for (const auto& [size, batch, rows, columns] :
       {std::tuple{"3", 5000, 3, 3}, {"24", 100, 32, 24}, {"tall", 0, 5000, 20}, {"400", 0, 500, 400}}) {
    const auto make = [batch = batch, rows = rows, columns = columns](Maker& m, std::int64_t other = 0) {
      return m.f64(shape_for(m, batch, rows, other > 0 ? other : columns));
    };
    const std::string end = std::string("_") + size;
    t.add("matrix.qr" + end, [=](Maker& m) {
      const auto [q, r] = kr::qr(make(m));
      return List{kr::abs(q), kr::abs(r)};
    });
    t.add("matrix.svd" + end, [=](Maker& m) {
      const auto [u, s, vt] = kr::svd(make(m));
      return List{kr::abs(u), s, kr::abs(vt)};
    });
    t.add("matrix.pinv" + end, [=](Maker& m) { return kr::pinv(make(m)); });
    if (batch > 0) continue;
    t.add("matrix.lstsq" + end, [=](Maker& m) {
      const auto a = make(m), b = make(m, 1);
      return kr::lstsq(a, b);
    });
  }
}

void add_other_ops(Table& t) {
  t.add("matrix.lu_300", [](Maker& m) {
    const auto [order, lower, upper] = kr::lu(m.f64({m.n(300), m.n(300)}));
    return List{lower, upper};
  });
  t.add("matrix.cho_solve_400", [](Maker& m) {
    const auto lower = m.regular({m.n(400), m.n(400)}), b = m.f64({m.n(400), m.n(50)});
    return kr::cho_solve(lower, b);
  });
  t.add("matrix.expm_4", [](Maker& m) { return kr::expm(m.f64({m.n(2000), 4, 4})); });
  t.add("matrix.expm_200", [](Maker& m) { return kr::expm(m.f64({m.n(200), m.n(200)}, {-0.2, 0.2})); });
  t.add("matrix.power_200", [](Maker& m) { return kr::matrix_power(m.regular({m.n(200), m.n(200)}), 11); });
  t.add("matrix.kron", [](Maker& m) {
    const auto a = m.f64({m.n(20), m.n(20)}), b = m.f64({m.n(30), m.n(30)});
    return kr::kron(a, b);
  });
  t.add("matrix.cross_f32", [](Maker& m) {
    const auto a = m.f32({m.n(100'000), 3}), b = m.f32({m.n(100'000), 3});
    return kr::cross(a, b);
  });
  t.add("matrix.symmetric_log_grad_3", [](Maker& m) {
    const auto a = m.definite({m.n(5000), 3, 3});
    return with_grad(kr::symmetric_log(a + kr::matrix_transpose(a)), a);
  });
}

void add_tiny_and_float32(Table& t) {
  for (const auto& [size, batch, side, dtype] : {std::tuple{"2", 20'000, 2, kr::DType::Float64},
                                                 {"3_f32", 10'000, 3, float32},
                                                 {"60_f32", 30, 60, float32},
                                                 {"500_f32", 0, 500, float32}}) {
    const auto shape = [batch = batch, side = side](const Maker& m) { return shape_for(m, batch, side, side); };
    const std::string end = std::string("_") + size;
    t.add("matrix.inv" + end, [=, dtype = dtype](Maker& m) { return kr::inv(m.regular(shape(m), dtype)); });
    t.add("matrix.det" + end, [=, dtype = dtype](Maker& m) { return kr::det(m.regular(shape(m), dtype)); });
    t.add("matrix.cholesky" + end, [=, dtype = dtype](Maker& m) { return kr::cholesky(m.definite(shape(m), dtype)); });
    t.add("matrix.eigenvalues" + end,
          [=, dtype = dtype](Maker& m) { return kr::eigh(m.definite(shape(m), dtype)).values; });
  }
}

}  // namespace

void add_matrices(Table& t) {
  add_orthogonal(t);
  add_other_ops(t);
  add_tiny_and_float32(t);
}
