// Feeds the tool small messages, whose answers are derived by hand or checked by central differences.

#include "protocol.h"

#include <kroton/config.h>

#include <cmath>
#include <numbers>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#include "json.h"
#include "support/catch.h"

namespace gradbench {
namespace {

using Numbers = std::vector<double>;

Json send(const std::string& line) {
  kr::config().cache = false;
  std::istringstream messages(line + '\n');
  std::ostringstream responses;
  serve(messages, responses);
  return Json::parse(responses.str());
}

Json evaluate(const std::string& eval, const std::string& function, const Json& input) {
  return send(Json{{"id", 7}, {"kind", "evaluate"}, {"module", eval}, {"function", function}, {"input", input}}.dump());
}

Json output(const std::string& eval, const std::string& function, const Json& input) {
  const Json response = evaluate(eval, function, input);
  INFO(response.dump());
  REQUIRE(response.at("success") == true);
  return response.at("output");
}

// An object's members come in the alphabetical order of their names.
template <class Visit>
void for_each_number(Json& value, const Visit& visit) {
  if (value.is_number()) return visit(value);
  for (Json& part : value) for_each_number(part, visit);
}

Numbers numbers_of(Json value) {
  Numbers all;
  for_each_number(value, [&](const Json& number) { all.push_back(number.get<double>()); });
  return all;
}

void check_near(const Json& actual, const Numbers& expected, double margin = 1e-12) {
  CHECK_THAT(numbers_of(actual), Catch::Matchers::Approx(expected).epsilon(0).margin(margin));
}

// Compares `jacobian` times one direction with central differences. The Jacobian's columns are the numbers of the
// input's `fields`, and its rows are the first numbers of the output of `function`.
void check_jacobian(const Json& jacobian, const std::string& eval, const std::string& function, const Json& input,
                    const std::vector<std::string>& fields) {
  Numbers direction;
  const auto output_at = [&](double distance) {
    Json moved = input;
    direction.clear();
    for (const std::string& field : fields) {
      for_each_number(moved.at(field), [&](Json& number) {
        direction.push_back(std::cos(static_cast<double>(direction.size())));
        number = number.get<double>() + distance * direction.back();
      });
    }
    return numbers_of(output(eval, function, moved));
  };
  constexpr double step = 1e-6;
  const Numbers above = output_at(step), below = output_at(-step), entries = numbers_of(jacobian);
  REQUIRE((!entries.empty() && entries.size() % direction.size() == 0));
  Numbers products, differences;
  for (std::size_t row = 0; row < entries.size() / direction.size(); ++row) {
    products.push_back(std::inner_product(direction.begin(), direction.end(), &entries[row * direction.size()], 0.0));
    differences.push_back((above.at(row) - below.at(row)) / (2 * step));
  }
  check_near(products, differences, 1e-6);
}

TEST_CASE("each kind of message gets a response with its id") {
  CHECK(send(R"({"id": 0, "kind": "start"})").at("tool") == "kroton");
  CHECK(send(R"({"id": 1, "kind": "define", "module": "gmm"})") == R"({"id": 1, "success": true})"_json);
  CHECK(send(R"({"id": 2, "kind": "analysis", "of": 1, "valid": true})") == R"({"id": 2})"_json);
  CHECK(send(R"({"id": 3, "kind": "define", "module": "gnn"})").at("success") == false);
}

TEST_CASE("each run is timed, apart from compilation") {
  const Json counted = evaluate("lse", "primal", R"({"x": [1], "min_runs": 3, "min_seconds": 0})"_json).at("timings");
  std::vector<std::string> names;
  for (const Json& timing : counted) names.push_back(timing.at("name"));
  CHECK(names == std::vector<std::string>{"prepare", "evaluate", "evaluate", "evaluate"});

  const Json timed = evaluate("lse", "primal", R"({"x": [1], "min_runs": 1, "min_seconds": 1e-3})"_json).at("timings");
  double nanoseconds = 0;
  for (std::size_t i = 1; i < timed.size(); ++i) nanoseconds += timed[i].at("nanoseconds").get<double>();
  CHECK(nanoseconds >= 1e6);
}

TEST_CASE("a malformed message gets a clear error") {
  CHECK_THROWS_WITH(send(R"({"id": 0, "kind": )"), R"(line 1 is not a JSON object with an "id")");
  CHECK_THROWS_WITH(send(R"({"kind": "start"})"), R"(line 1 is not a JSON object with an "id")");
  CHECK(send(R"({"id": 0})").at("error") == R"("kind" is missing)");

  const auto error = [](const char* eval, const char* function, const char* input) {
    const Json response = evaluate(eval, function, Json::parse(input));
    CHECK(response.at("id") == 7);
    CHECK(response.at("success") == false);
    return response.at("error").get<std::string>();
  };
  CHECK(error("lse", "hessian", "{}") == R"(lse has no function "hessian"; choose from primal, gradient)");
  CHECK(error("lse", "primal", "{}") == R"("x" is missing)");
  CHECK(error("hello", "square", R"("3")") == "the input must be a number");
  CHECK(error("ode", "primal", R"({"x": [1], "s": 0})") == R"("s" must be a whole number from 1 to 2147483647)");
  CHECK(error("det", "primal", R"({"A": [1, 2, 3], "ell": 2})") == R"("A" must be an array of numbers with shape [4])");
  CHECK(error("kmeans", "cost", R"({"points": [[1, 2], [3]]})") ==
        R"("points" must be an array of numbers with shape [?, ?])");
}

TEST_CASE("hello") {
  check_near(output("hello", "square", 3), {9});
  check_near(output("hello", "double", 3), {6});
}

TEST_CASE("gmm") {
  // The standard normal density at 1, times the chi-squared density with two degrees of freedom at 1.
  const Json single = R"({"d": 1, "k": 1, "n": 1, "m": 0, "gamma": 1, "x": [[1]],
                          "alpha": [0], "mu": [[0]], "q": [[0]], "l": [[]]})"_json;
  check_near(output("gmm", "objective", single), {-1 - std::log(2 * std::sqrt(2 * std::numbers::pi))});

  const Json input = R"({"d": 2, "k": 2, "n": 3, "m": 1, "gamma": 1.5, "x": [[1, 0], [0, 2], [-1, 1]],
                         "alpha": [0.3, -0.2], "mu": [[0, 1], [1, 0.5]], "q": [[0.1, -0.3], [0.2, 0]],
                         "l": [[0.4], [-0.7]]})"_json;
  check_jacobian(output("gmm", "jacobian", input), "gmm", "objective", input, {"alpha", "l", "mu", "q"});
}

TEST_CASE("ba") {
  // The camera is at the origin and is not turned, so the point lands on 8 (1/4, 2/4).
  Json input = R"({"n": 2, "m": 3, "p": 4, "cam": [0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0], "x": [1, 2, 4],
                   "w": 0.5, "feat": [1, 1]})"_json;
  CHECK(output("ba", "objective", input) == R"({"reproj_error": {"elements": [0.5, 1.5], "repeated": 4},
                                                "w_err": {"element": 0.75, "repeated": 4}})"_json);

  input["cam"] = {0.1, -0.2, 0.3, 0.2, 0.1, -1, 2, 0.5, 0.4, 0.1, 0.05};
  const Json jacobian = output("ba", "jacobian", input);
  check_near(jacobian.at("rows"), {0, 15, 30, 45, 60, 75, 90, 105, 120, 121, 122, 123, 124, 124});
  check_near(jacobian.at("cols"), {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 22, 23, 24, 31,  //
                                   0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 22, 23, 24, 31, 34});
  Numbers values = numbers_of(jacobian.at("vals"));
  CHECK(values.back() == -1);
  values.pop_back();
  check_jacobian(values, "ba", "objective", input, {"cam", "x", "w"});
}

TEST_CASE("ht") {
  // One triangle, on a chain of 22 bones that all rest at the origin.
  const Json at_origin(22, R"([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])"_json);
  std::vector<int> parents(22);
  std::iota(parents.begin(), parents.end(), -1);
  Json input = R"({"us": [[0.5, 0.25]], "data": {"correspondences": [0], "points": [[1, 1, 1]], "model": {
                   "base_positions": [[1, 0, 0, 1], [0, 2, 0, 1], [0, 0, 8, 1]], "triangles": [[0, 1, 2]],
                   "is_mirrored": false}}})"_json;
  input["theta"] = Numbers(26, 0);
  input["data"]["model"].update({{"parents", parents},
                                 {"base_relatives", at_origin},
                                 {"inverse_base_absolutes", at_origin},
                                 {"weights", std::vector(3, Numbers(22, 1.0 / 22))}});
  check_near(output("ht", "objective", input), {0.5, 0.5, -1});
  input["data"]["model"]["is_mirrored"] = true;
  check_near(output("ht", "objective", input), {1.5, 0.5, -1});

  input["theta"] = Numbers(26, 0.1);
  check_jacobian(output("ht", "jacobian", input), "ht", "objective", input, {"us", "theta"});
  input["us"] = Json::array();
  check_jacobian(output("ht", "jacobian", input), "ht", "objective", input, {"theta"});
}

TEST_CASE("lstm") {
  // Without output weights every score is 0, and the eval adds 2 to the sum of their exponentials.
  Json input = R"({"main_params": [[0.1, 0.2, 0.3, 0.4], [0.5, 0.6, 0.7, 0.8]], "extra_params": [[1], [0], [0]],
                   "state": [[0.2], [0.4]], "sequence": [[1], [0], [1]]})"_json;
  check_near(output("lstm", "objective", input), {std::log(3) / 2});

  input["extra_params"] = R"([[0.9], [0.7], [0.3]])"_json;
  check_jacobian(output("lstm", "jacobian", input), "lstm", "objective", input, {"main_params", "extra_params"});
}

TEST_CASE("kmeans") {
  // Newton's step is each centre minus the mean of its points.
  const Json input = R"({"points": [[0, 0], [2, 0], [9, 9]], "centroids": [[0, 1], [8, 7]]})"_json;
  check_near(output("kmeans", "cost", input), {1 + 5 + 5});
  CHECK(output("kmeans", "dir", input) == R"([[-1, 1], [-1, -2]])"_json);
}

TEST_CASE("llsq") {
  // At -1, 0 and 1, the polynomial 1 + 3t exceeds the sign by -1, 1 and 3.
  const Json input = R"({"x": [1, 3], "n": 3})"_json;
  check_near(output("llsq", "primal", input), {5.5});
  check_near(output("llsq", "gradient", input), {3, 4});
}

TEST_CASE("lse") {
  const Json input = {{"x", {1000, 1000 + std::log(3)}}};
  check_near(output("lse", "primal", input), {1000 + std::log(4)});
  check_near(output("lse", "gradient", input), {0.25, 0.75});
}

TEST_CASE("det") {
  // The gradient is the matrix of cofactors.
  const Json input = R"({"A": [1, 2, 3, 0, 4, 5, 1, 0, 6], "ell": 3})"_json;
  check_near(output("det", "primal", input), {22});
  check_near(output("det", "gradient", input), {24, 5, -4, -12, 3, 2, -2, -5, 4});
}

TEST_CASE("ode") {
  // The solution is (x0 t, x0 x1 t^2 / 2), on which Runge-Kutta is exact.
  const Json input = R"({"x": [3, 5], "s": 4})"_json;
  check_near(output("ode", "primal", input), {6, 30});
  check_near(output("ode", "gradient", input), {10, 6});
}

// The square of where the particle lands, with the force differentiated by hand.
double miss(double w) {
  double x = 0, y = 8, vx = 0.75, vy = 0;
  while (y + 0.1 * vy > 0) {
    double fx = 0, fy = 0;
    for (const double charge_y : {10 - w, 0.0}) {
      const double cube = std::pow(std::hypot(x - 10, y - charge_y), 3);
      fx += (x - 10) / cube;
      fy += (y - charge_y) / cube;
    }
    x += 0.1 * vx;
    y += 0.1 * vy;
    vx += 0.1 * fx;
    vy += 0.1 * fy;
  }
  return std::pow(x - y / vy * vx, 2);
}

TEST_CASE("particle and saddle, in each pair of directions") {
  for (const std::string function : {"ff", "fr", "rf", "rr"}) {
    INFO(function);
    CHECK(miss(output("particle", function, R"({"w": 0})"_json).get<double>()) < 1e-6 * miss(0));
    check_near(output("saddle", function, R"({"start": [1, -2]})"_json), {0, 0, 0, 0}, 1e-4);
  }
}

}  // namespace
}  // namespace gradbench
