// What this machine allows, for judging how much room a workload has left.
// g++ -std=c++20 -O3 -march=native -fopenmp limits.cpp -o limits && ./limits

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#ifdef __AVX512F__
constexpr int lanes = 16;
#else
constexpr int lanes = 8;
#endif
using Floats = float __attribute__((vector_size(4 * lanes)));

// A limit is the best batch, not the median: other tenants of a shared machine only ever slow a batch down.
template <class Work>
double best_seconds(int repeats, Work work) {
  std::vector<double> times;
  for (int batch = 0; batch < 300; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; ++i) work();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats);
  }
  return std::ranges::min(times);
}

// Twelve independent chains keep both multiply-add units busy.
constexpr long chain_count = 12, rounds = 1'000'000;
[[gnu::noipa]] float multiply_adds(float seed) {
  std::array<Floats, chain_count> chains{};
  Floats total{};
  for (int c = 0; c < chain_count; ++c) chains[c] = Floats{} + seed * static_cast<float>(c);
  for (long i = 0; i < rounds; ++i)
#pragma GCC unroll 12
    for (auto& chain : chains) chain = chain * seed + seed;
  for (const auto& chain : chains) total += chain;
  return total[0];
}

// The gradient worked out on paper, behind a call, with its state in memory.
[[gnu::noipa]] double rosenbrock_step(double* x) {
  const double valley = x[1] - x[0] * x[0], away = 1 - x[0];
  x[0] -= 0.001 * (-2 * away - 400 * x[0] * valley);
  x[1] -= 0.001 * 200 * valley;
  return away * away + 100 * valley * valley;
}

[[gnu::noipa]] void add_arrays(const double* a, const double* b, double* out, long count) {
#pragma omp parallel for schedule(static)
  for (long i = 0; i < count; ++i) out[i] = a[i] + b[i];
}

int main() {
  int threads = 0;
#pragma omp parallel reduction(+ : threads)
  threads += 1;

  const double peak = best_seconds(2, [] {
#pragma omp parallel
    multiply_adds(0.5F);
  });
  std::printf("float32 peak      %8.1f GFLOP/s on %d threads\n", 2e-9 * lanes * chain_count * rounds * threads / peak,
              threads);

  std::array x{2.0, 2.0};
  std::printf("rosenbrock step   %8.4f us\n", 1e6 * best_seconds(100'000, [&] { rosenbrock_step(x.data()); }));

  std::vector<double> a(1'000'000, 1), b(a), out(a);
  std::printf("formula's traffic %8.1f us\n",
              1e6 * best_seconds(10, [&] { add_arrays(a.data(), b.data(), out.data(), 1'000'000); }));

  std::printf("empty fork-join   %8.2f us\n",
              1e6 * best_seconds(2'000, [&] { add_arrays(a.data(), b.data(), out.data(), 0); }));
}
