// `top_k`, and which sorts become selections. tests/property has the sorts themselves.

#include "support/listings.h"

namespace kroton::testing {
namespace {

TEST_CASE("top_k gives the largest first, with NaN above all and ties by rising position") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const TopK top = top_k(x, 4);
  const Function f = function({x}, {top.values, top.positions});
  const Outputs got = f(doubles({1, 5, NAN, 5, 0, 1}));
  check_close(got[0], doubles({NAN, 5, 5, 1}));
  CHECK(got[1] == integers({2, 1, 3, 0}));
  CHECK_ERROR(f(doubles({1, 2})), ShapeError, "top_k", "extent 2", "4 elements", "x[0:4]");
  CHECK_ERROR_HERE(top_k(x, -1), ValueError, "-1");
  check_close(function({x}, grad(sum(square(top.values)), x))(doubles({1, 5, 2, 5, 0, 1}))[0],
              doubles({2, 10, 4, 10, 0, 0}));
}

TEST_CASE("A sort becomes a selection only if every reader stays near one end") {
  const Variable x = fvector("x"), order = argsort(x);
  const auto listing = [&](const Variables& outputs) { return listing_after("inlining", {x}, outputs, {{1000}}); };
  CHECK_THAT(listing({order[slice(0, 10)], order[20]}), ContainsSubstring("argsort(x[i0])  # only the first 21\n"));
  CHECK_THAT(listing({sort(x)[slice(-3, none)]}), ContainsSubstring("= sort(x[i0])  # only the last 3\n"));
  CHECK_THAT(listing({top_k(x, 5).values}), ContainsSubstring("# only the last 5\n"));
  for (const Variables& outputs :
       std::vector<Variables>{{order}, {order[0], order[-1]}, {order[500]}, {order[order[0]]}})
    CHECK_THAT(listing(outputs), ContainsSubstring("argsort(") && !ContainsSubstring("# only"));
}

TEST_CASE("Indexing by a sort's positions needs no check, unless it indexes another length") {
  const Variable x = fvector("x"), y = fvector("y"), order = argsort(x);
  CHECK_THAT(listing_after("inlining", {x}, x[order], {{100}}), !ContainsSubstring("check"));
  CHECK_ERROR(function({x, y}, y[order])(floats({3, 2, 1}), floats({1, 2})), IndexError, "index 2");
}

}  // namespace
}  // namespace kroton::testing
