#include <set>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;

class Cache {
 public:
  Cache() { config().cache_dir = folder; }

  /// Compiles and checks a new function. Says whether its code came from the cache.
  static bool has(double factor, std::int64_t length = 3) {
    const Variable x = dvector("x");
    const Function f = function({x}, sum(x * factor));
    CHECK(f(Tensor::ones({length}))[0] == Tensor(factor * static_cast<double>(length)));
    CHECK(f.stats().compilations == 1);
    return f.stats().cache_hits == 1;
  }

  std::set<fs::path> entries() const {
    std::set<fs::path> files;
    for (const fs::path& file : fs::directory_iterator(folder)) {
      if (file.extension() == ".kroton") files.insert(file);
    }
    return files;
  }

  /// Leaves only the entries whose keys are made from a graph.
  void drop_entries_for_llvm() const {
    for (const fs::path& file : entries()) {
      if (bytes_in(file).find("symbol_count") == std::string::npos) fs::remove(file);
    }
  }

  ScratchFolder scratch;
  fs::path folder = scratch / "new" / "cache";

 private:
  ScopedConfig restored_{"mode=FAST_RUN, cache=true"};
};

TEST_CASE("the cache serves the same program for the same CPU, and no other") {
  const Cache cache;
  CHECK_FALSE(Cache::has(2));
  CHECK(Cache::has(2));
  CHECK_FALSE(Cache::has(3));
  CHECK_FALSE(Cache::has(2, 4));
  config().set_flags("vector_bits=128");
  CHECK_FALSE(Cache::has(2, 64));
  CHECK(Cache::has(2, 64));
#ifdef __x86_64__
  config().set_flags("cpu=x86-64");
  CHECK_FALSE(Cache::has(2, 64));
  config().set_flags("cpu=x86-64-v2");
  CHECK_FALSE(Cache::has(2, 64));
#endif
}

TEST_CASE("cached code serves a graph with other constants and names, and reports its errors") {
  const Cache cache;
  const auto look_up = [](const Tensor& table, const std::string& name) {
    const Variable i = lscalar(name);
    return function({i}, constant(table)[i]);
  };
  CHECK(look_up(doubles({1, 2, 4}), "i")(1)[0] == Tensor(2.0));
  const Function second = look_up(doubles({5, 6, 8}), "position");
  CHECK(second(1)[0] == Tensor(6.0));
  CHECK(second.stats().cache_hits == 1);
  CHECK_ERROR(second(3), IndexError, "position");
}

TEST_CASE("a warm cache needs no lowering to run a function, and lowers it to report an error") {
  const Cache cache;
  const auto run = [] {
    const Shared weights = shared(Tensor::ones({3, 3}), "weights");
    const Shared total = shared(Tensor(0.0), "total");
    const Variable x = dvector("x");
    const Variable i = lscalar("place");
    const Variable scaled = dot(exp(weights * 0), x) * constant(doubles({1, 2, 4}));
    const Variable last = scan({.sequences = {x}, .states = {x[0]}}, [](const ScanStep& at) {
                            return StepResults{.next = at.states[0] + at.slices[0]};
                          }).last[0];
    const Function f = function({x, i}, {scaled[i], x[x > 1], last}, {.updates = {{total, total + last}}});
    const Outputs got = f(doubles({1, 2, 3}), 2);
    CHECK(got[0] == Tensor(24.0));
    CHECK(got[1] == doubles({2, 3}));
    CHECK(got[2] == Tensor(7.0));
    CHECK_ERROR(f(doubles({1, 2, 3}), 3), IndexError, "place");
    CHECK(total.get_value() == Tensor(7.0));
    return std::tuple(f.stats().cache_hits, f.stats().kernels, debugprint(f));
  };
  const auto [cold_hits, kernels, listing] = run();
  CHECK(cold_hits == 0);
  cache.drop_entries_for_llvm();
  CHECK(run() == std::tuple(1, kernels, listing));
}

TEST_CASE("graphs that differ in one thing do not share an entry") {
  const Cache cache;
  const Variable x = dvector("x"), y = dvector("y");
  const Tensor a = doubles({1, 2, 3}), b = doubles({5, 7, 11});
  const auto picked = [&](const Tensor& places) { return (x - y)[constant(places.astype(DType::Int64))]; };
  for (int round = 0; round < 2; ++round) {
    CHECK(function({x, y}, x - y)(a, b)[0] == doubles({-4, -5, -8}));
    CHECK(function({y, x}, x - y)(a, b)[0] == doubles({4, 5, 8}));
    CHECK(function({x, y}, y - x)(a, b)[0] == doubles({4, 5, 8}));
    CHECK(function({x, y}, picked(doubles({0, 1, 2})))(a, b)[0] == doubles({-4, -5, -8}));
    CHECK(function({x, y}, picked(doubles({2, 1, 0})))(a, b)[0] == doubles({-8, -5, -4}));
    CHECK(function({x, y}, pad(x - y, {{1, 0}}, {.value = 1}))(a, b)[0] == doubles({1, -4, -5, -8}));
    CHECK(function({x, y}, pad(x - y, {{1, 0}}, {.value = 2}))(a, b)[0] == doubles({2, -4, -5, -8}));
    for (const std::size_t updated : {0, 1}) {
      const std::array states{shared(a), shared(b)};
      function({}, states[0] - states[1], {.updates = {{states[updated], states[0] + states[1]}}})();
      CHECK(states[updated].get_value() == doubles({6, 9, 14}));
    }
  }
}

TEST_CASE("a change to one kernel compiles only the piece of the module that holds it") {
  const Cache cache;
  config().threads = 4;
  const auto run = [](double factor) {
    const Variable x = dvector("x");
    const Function f = function({x}, {sum(sin(x)), sort(tanh(x)), cumsum(erf(x)), max(log1p(x * x) + factor)});
    CHECK(f(Tensor::zeros({1000}))[3] == Tensor(factor));
    CHECK(f.stats().cache_hits == 0);
  };
  run(3);
  const std::size_t before = cache.entries().size();
  CHECK(before > 2);
  run(5);
  // The new graph has an entry too.
  CHECK(cache.entries().size() == before + 2);
}

TEST_CASE("a flag turns the cache off") {
  const Cache cache;
  config().set_flags("cache=false");
  CHECK_FALSE(Cache::has(2));
  CHECK_FALSE(fs::exists(cache.folder));
}

TEST_CASE("the cache is private, and runs nothing that others could have written") {
  const Cache cache;
  Cache::has(2);
  cache.drop_entries_for_llvm();
  const fs::path entry = *cache.entries().begin();
  CHECK(fs::status(cache.folder).permissions() == fs::perms::owner_all);
  CHECK(fs::status(entry).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
  CHECK_FALSE(Cache::has(2));
  CHECK(Cache::has(2));
}

TEST_CASE("a damaged entry is compiled again") {
  const Cache cache;
  Cache::has(3);
  cache.drop_entries_for_llvm();
  const fs::path other = *cache.entries().begin();
  const std::string other_code = bytes_in(other);
  fs::remove(other);
  Cache::has(2);
  cache.drop_entries_for_llvm();
  const fs::path entry = *cache.entries().begin();
  const std::string good = bytes_in(entry);
  std::string flipped = good;
  flipped[good.size() / 4] ^= 1;
  for (const std::string& damaged :
       {std::string(), good.substr(0, 10), good.substr(0, good.size() - 1), flipped, other_code}) {
    cache.drop_entries_for_llvm();
    std::ofstream(entry, std::ios::binary) << damaged;
    CHECK_FALSE(Cache::has(2));
    CHECK(Cache::has(2));
  }
}

TEST_CASE("a cache folder that cannot be written is no error") {
  const Cache cache;
  config().cache_dir = cache.scratch.file_with("a file") / "cache";
  CHECK(warnings_of([] { CHECK_FALSE(Cache::has(2)); }).empty());
  CHECK_FALSE(Cache::has(2));
}

TEST_CASE("the cache stays within its size by dropping what was used longest ago, and only its own files") {
  const Cache cache;
  config().set_flags("cache_megabytes=1");
  Cache::has(1);
  Cache::has(2);
  std::ofstream(cache.folder / "notes.kroton") << "someone's file";
  for (int i = 3; i < 300; ++i) {
    Cache::has(i);
    if (i % 40 == 0) CHECK(Cache::has(1));
    // Each takes a block of 4 KB.
    if (i > 250) CHECK(cache.entries().size() <= 256);
  }
  CHECK(Cache::has(1));
  CHECK_FALSE(Cache::has(2));
  CHECK(Cache::has(299));
  CHECK(fs::exists(cache.folder / "notes.kroton"));
  CHECK_ERROR(config().set_flags("cache_megabytes=0"), ValueError, "cache_megabytes");
}

}  // namespace
}  // namespace kroton::testing
