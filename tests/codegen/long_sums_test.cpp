// Every way of adding up very many float32 terms is as accurate as `sum`.

#include <fstream>

#include "export_driver/exported_function.h"
#include "support/guarded_memory.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

/// That of 256 additions in a row, which is as many as `sum` makes in float32.
constexpr double tolerance = 256 * 0x1p-25;

void check_accurate(const Tensor& got, const Tensor& want) {
  REQUIRE(got.shape() == want.shape());
  CHECK(std::ranges::equal(got.to_vector<double>(), want.to_vector<double>(), [](double a, double b) {
    return a == b || std::abs(a - b) <= tolerance * std::abs(b) || (std::isnan(a) && std::isnan(b));
  }));
}

/// Two thirds of them go to two places.
Tensor crowded_positions(Random& random, const Shape& shape, std::int64_t places) {
  Tensor positions = Tensor::empty(shape, DType::Int64);
  for (std::int64_t& position : positions.data<std::int64_t>())
    position = random.pick<std::int64_t>({-1, places / 2, random.below(places)});
  return positions;
}

TEST_CASE("A scatter that adds goes on counting past 2^24") {
  IN_EVERY_MODE();
  const Variable table = fvector("table"), i = lvector("i");
  const Function f = function({table, i}, inc_subtensor(table[i], 1));
  for (const std::int64_t size : {1, 100'000}) {
    const Tensor got = f(Tensor::full({size}, 0x1p24F), Tensor::zeros({1000}, DType::Int64))[0];
    CHECK(got.data<float>().front() == 0x1p24F + 1000);
    CHECK(got.data<float>().back() == (size == 1 ? 0x1p24F + 1000 : 0x1p24F));
  }
}

TEST_CASE("Scatters of many points into small and large tables are accurate, and leave the other elements alone") {
  const Variable table = fmatrix("table"), i = lvector("i"), j = lmatrix("j"), term = fscalar("term");
  const Variable columns = transpose(table), flat = flatten(table);
  const Variables outputs{inc_subtensor(table[i], term),
                          inc_subtensor((2 * table)[i], 3 * term),
                          inc_subtensor(columns(slice(), i), term),
                          inc_subtensor(flat[j], term),
                          inc_subtensor(table(i, i % shape(table, 1)), term),
                          grad(sum(table[j] * term), table)};
  const Function reference = reference_function({table, i, j, term}, outputs);
  for (const std::uint64_t seed : seeds(2)) {
    Random random(seed);
    const Function native = every_target[(3 * seed) % every_target.size()].compile({table, i, j, term}, outputs);
    for (const auto& [rows, width, points] : {std::tuple{3, 1, 30'000},
                                              {70'000, 1, 9000},
                                              {900, 19, 6000},
                                              {2, 3, 9000},
                                              {5000, 2, 257},
                                              {40, 5, 200},
                                              {5, 1, 0}}) {
      CAPTURE(seed, rows, width, points);
      std::vector arguments{Tensor::full({rows, width}, 0.3F), crowded_positions(random, {points}, rows),
                            crowded_positions(random, {3, points / 3}, rows), Tensor(0.1F)};
      if (rows > 100) arguments[0].data<float>()[7] = std::numeric_limits<float>::quiet_NaN();
      const Outputs want = reference.call(arguments);
      GuardedMemory memory(Edge::Last);
      const Outputs got = memory.call(native, arguments, {want.begin(), want.size()});
      for (std::size_t output = 0; output < got.size(); ++output) {
        CAPTURE(output);
        check_accurate(got[output], want[output]);
      }
    }
  }
}

TEST_CASE("A long scatter has the same bits on any number of threads, also when they divide its rows") {
  const Variable x = fmatrix("x"), i = lvector("i"), terms = fmatrix("terms");
  const Variable y = tanh(inc_subtensor(tanh(x)(slice(), i), sin(terms) + 1) / 500);
  Random random(0);
  const std::vector arguments{random.fractions({16, 40}, f32), crowded_positions(random, {1500}, 40),
                              random.fractions({16, 1500}, f32)};
  const auto on = [&](int threads) {
    return TargetSettings{.threads = threads}.compile({x, i, terms}, y * y + 1).call(arguments)[0];
  };
  CHECK(on(1) == on(3));
  check_accurate(on(2), reference_function({x, i, terms}, y * y + 1).call(arguments)[0]);
}

TEST_CASE("A sparse update of a large table needs no memory of the table's size") {
  const ScopedConfig on_host("device=cpu");
  const Shared table = shared(Tensor::full({200'000, 4}, 0.5F), "table");
  const Variable i = input({DType::Int64, {3000}}, "i");
  const Function f = function({i}, {}, {.updates = {{table, inc_subtensor(table[i], 0.1F)}}});
  Tensor positions = Tensor::zeros({3000}, DType::Int64);
  positions.data<std::int64_t>()[5] = 9;
  f(positions);
  const Tensor after = table.get_value();
  CHECK(after.data<float>()[3] == static_cast<float>(0.5 + 2999 * double{0.1F}));
  CHECK(after.data<float>()[4] == 0.5F);
  CHECK(after.data<float>()[36] == 0.5F + 0.1F);

  const Exported exported = export_function(work_folder() / "sparse.o", f, {.supplied = true});
  std::ifstream header(exported.header);
  std::string word;
  while (header >> word && word != "SPARSE_WORKSPACE_BYTES") continue;
  std::int64_t bytes = 0;
  REQUIRE(header >> bytes);
  CHECK(bytes < 100'000);
}

TEST_CASE("An exported scatter is as accurate") {
  // An export has no GPU code, and running one takes a C compiler and the sources.
  if (config().device != Device::Cpu) return;
  const Variable table = fvector("table"), i = lvector("i");
  const Function f = reference_function({table, i}, grad(mean(table[i]), table));
  for (const char* target : {"host", "cortex-m4"}) {
    ExportedFunction exported(f, {.target = target});
    for (const std::int64_t size : {2, 50'000}) {
      Random random(size);
      const std::vector arguments{Tensor::ones({size}, f32), crowded_positions(random, {20'000}, size)};
      check_accurate(exported.call(arguments)[0], f.call(arguments)[0]);
    }
  }
}

TEST_CASE("Running sums, sums over broadcast axes and deep products are accurate") {
  // On a GPU, cuBLAS decides how a product is added up.
  const ScopedConfig on_host("device=cpu");
  const Variable a = fmatrix("a"), b = fmatrix("b"), bias = fvector("bias");
  const Function f = TargetSettings{}.compile(
      {a, b, bias},
      {dot(transpose(a), b), cumsum(b, {0})[-1], grad(sum((b + bias) * 0.1F), bias), dot(b(slice(), 0), b)});
  // The second call compiles for a free depth while it is still small.
  for (const std::int64_t depth : {2'000'000, 300, 1'500'001}) {
    CAPTURE(depth);
    const Outputs got = f(Tensor::ones({depth, 4}, f32), Tensor::full({depth, 8}, 0.1F), Tensor::ones({8}, f32));
    const auto total = static_cast<float>(static_cast<double>(depth) * 0.1F);
    // A product adds up to 1,024 terms in a row.
    for (const float element : got[0].data<float>()) CHECK(std::abs(element - total) <= 4 * tolerance * total);
    check_accurate(got[1], Tensor::full({8}, total));
    check_accurate(got[2], Tensor::full({8}, total));
    check_accurate(got[3], Tensor::full({8}, total * 0.1F));
  }
}

}  // namespace
}  // namespace kroton::testing
