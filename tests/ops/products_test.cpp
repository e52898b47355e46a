// The forms of einsum's spec, and the products' mistakes.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("Without an arrow, einsum keeps the letters that stand once, in alphabetical order") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), v = dvector("v");
  const Tensor same = array({{1., 2.}, {3., 4.}}), transposed = array({{1., 3.}, {2., 4.}});
  check_values({{m, same}, {v, doubles({1, 10})}}, {
                                                       {einsum("ij", {m}), same},
                                                       {einsum("ji", {m}), transposed},
                                                       {einsum("aB", {m}), transposed},
                                                       {einsum("ii", {m}), 5.0},
                                                       {einsum("ij,jk", {m, m}), array({{7., 10.}, {15., 22.}})},
                                                       {einsum("kj,ji", {m, m}), array({{7., 15.}, {10., 22.}})},
                                                       {einsum("i,i", {v, v}), 101.0},
                                                       {einsum("i,ij,j", {v, m, v}), 451.0},
                                                       {einsum(",i", {2, v}), doubles({2, 20})},
                                                   });
}

TEST_CASE("einsum's dots stand for axes that broadcast") {
  IN_EVERY_MODE();
  const Variable t = dtensor3("t"), m = dmatrix("m"), v = dvector("v");
  check_values({{t, counting({2, 2, 2})}, {m, array({{1., 10.}})}, {v, doubles({1, 10})}},
               {
                   {einsum("...i,i", {t, v}), array({{10., 32.}, {54., 76.}})},
                   {einsum("...i,...i->...", {t, m}), array({{10., 32.}, {54., 76.}})},
                   {einsum("i...,i->...", {t, v}), array({{40., 51.}, {62., 73.}})},
                   {einsum("...ii->...i", {t}), array({{0., 3.}, {4., 7.}})},
                   {einsum("i...i", {t}), doubles({5, 9})},
                   {einsum("i...", {m}), array({{1.}, {10.}})},
                   {einsum("...i->i...", {v}), doubles({1, 10})},
                   {grad(sum(einsum("...i,...i", {t, m})), m), array({{12., 16.}})},
               });
}

TEST_CASE("einsum takes diagonals and blanks, and keeps narrow dtypes") {
  IN_EVERY_MODE();
  const Variable t = dtensor3("t"), small = bvector("small");
  check_values({{t, counting({2, 2, 2})}, {small, integers({100, 100}).astype(DType::Int8)}},
               {
                   {einsum("iii->i", {t}), doubles({0, 7})},
                   {einsum(" i j i -> j i ", {t}), array({{0., 5.}, {2., 7.}})},
                   {grad(einsum("ii->", {t[1]}), t)[1], array({{1., 0.}, {0., 1.}})},
                   {einsum("i->", {small}), std::int8_t{-56}},
               });
}

TEST_CASE("A bad spec throws where it is written") {
  const Variable m = input({DType::Float64, {2, 3}}, "m");
  CHECK_ERROR_HERE(einsum("ij,jk", {m}), ValueError, "einsum", "'ij,jk'", "for 2 operand(s), not 1");
  CHECK_ERROR_HERE(einsum("", {}), ValueError, "einsum", "operand");
  CHECK_ERROR_HERE(einsum("ijk", {m}), ShapeError, "'ijk'", "m (float64[2, 3])");
  CHECK_ERROR_HERE(einsum("i", {m}), ShapeError, "'i'", "m (float64[2, 3])");
  CHECK_ERROR_HERE(einsum("ij->k", {m}), ValueError, "'k'", "no operand");
  CHECK_ERROR_HERE(einsum("ij->ii", {m}), ValueError, "repeats 'i'");
  CHECK_ERROR_HERE(einsum("...j->j", {m}), ValueError, "needs a '...'");
  CHECK_ERROR_HERE(einsum("ii", {m}), ShapeError, "repeated label", "m (float64[2, 3])");
  CHECK_ERROR_HERE(einsum("ij,ji", {m, m}), ShapeError, "einsum", "m (float64[2, 3])");
  for (const char* const spec : {"i1", "i.j", "..ij", "...i...", "ij-i", "ij->i->j", "ij->i,j", "ié"}) {
    CHECK_ERROR_HERE(einsum(spec, {m}), ValueError, spec, "letters");
  }
}

TEST_CASE("tensordot takes a count of axes") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  check_values({{m, array({{1., 2.}, {3., 4.}})}}, {
                                                       {tensordot(m, m), 30.0},
                                                       {tensordot(m, m, 1), array({{7., 10.}, {15., 22.}})},
                                                       {tensordot(m[0], m[1], 0), array({{3., 4.}, {6., 8.}})},
                                                       {tensordot(m, m, {-1, 0}, {0, -1}), 29.0},
                                                   });
}

TEST_CASE("Products whose axes cannot pair throw where they are written") {
  const Variable m = dmatrix("m"), s = dscalar("s");
  CHECK_ERROR_HERE(matmul(m, s), ShapeError, "matmul", "s (float64[])", "scalar");
  CHECK_ERROR_HERE(tensordot(m, m, 3), ShapeError, "tensordot", "3 axes");
  CHECK_ERROR_HERE(tensordot(m, m, {0, 1}, {0}), ShapeError, "[0, 1]", "[0]");
  CHECK_ERROR_HERE(tensordot(m, m, {0, 0}, {0, 1}), ShapeError, "twice");
}

TEST_CASE("A summed extent of 1 stretches in einsum alone, as in NumPy") {
  IN_EVERY_MODE();
  const Variable a = dvector("a"), b = dvector("b");
  check_close(function({a, b}, einsum("i,i", {a, b}))(doubles({2}), counting({3}))[0], 6.0);
  for (const Variable& product : {dot(a, b), matmul(a, b), tensordot(a, b, 1)}) {
    CHECK_ERROR(function({a, b}, product)(doubles({2}), counting({3})), ShapeError, "1 and 3");
  }
}

TEST_CASE("einsum takes its order from each call's extents, and so never builds a huge product") {
  IN_EVERY_MODE();
  const Variable a = dmatrix("a"), b = dmatrix("b"), c = dmatrix("c");
  const Variable total = sum(einsum("ij,jk,kl->il", {a, b, c}));
  const InOptions options{.free_axes = GENERATE(std::vector<int>(), std::vector{0, 1})};
  const Function f = function({{a, options}, {b, options}, {c, options}}, {total, grad(total, b)});
  // In the wrong order, each call would need 720 GB.
  constexpr std::int64_t n = 300'000;
  const Tensor tall = Tensor::ones({n, 2}), wide = Tensor::ones({2, n});
  check_close(f(tall, wide, tall)[0], 4.0 * n * n);
  check_close(f(wide, tall, wide)[1], Tensor::full({n, 2}, 2.0 * n));
}

TEST_CASE("einsum of many operands makes no outer product of unrelated vectors") {
  const Variable table = input({DType::Float64, {1000, 16}}, "table"),
                 weights = input({DType::Float64, {16}}, "weights");
  Variables operands;
  for (int i = 0; i < 12; ++i) operands.insert(operands.end(), {table, weights});
  const Variable product = einsum("za,a,zb,b,zc,c,zd,d,ze,e,zf,f,zg,g,zh,h,zi,i,zj,j,zk,k,zl,l->z", operands);
  check_close(function({table, weights}, product)(Tensor::ones({1000, 16}), Tensor::full({16}, 0.125))[0],
              Tensor::full({1000}, 4096.0));
}

TEST_CASE("einsum gives the same result in any order, for few operands or many") {
  const int count = GENERATE(3, 5, 9, 40);
  const Variable m = dmatrix("m"), v = dvector("v");
  const std::string letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string spec;
  Variables operands;
  Variable expected = v;
  for (int i = 0; i < count - 1; ++i) {
    spec += letters.substr(i, 2) + ",";
    operands.push_back(m);
    expected = dot(m, expected);
  }
  operands.push_back(v);
  const Outputs got = function({m, v}, {einsum(spec + letters[count - 1] + "->a", operands), expected})(
      array({{1.0, 1.0}, {1.0, 0.0}}), doubles({2, -1}));
  CHECK(got[0] == got[1]);
}

}  // namespace
}  // namespace kroton::testing
