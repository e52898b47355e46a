#include "compile/core_model.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "codegen/runtime/thread_pool.h"

namespace kroton {
namespace {

/// What it takes to start the other cores and to wait for them.
constexpr double seconds_per_fork = 1e-6;

template <class Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Each task in turn goes to the core that is free first.
double seconds_on(int cores, const std::vector<double>& tasks) {
  std::vector<double> busy(std::min<std::size_t>(cores, tasks.size()));
  for (const double seconds : tasks) *std::ranges::min_element(busy) += seconds;
  return std::ranges::max(busy) + (busy.size() > 1 ? seconds_per_fork : 0);
}

}  // namespace

void CoreModel::run_tasks(int threads, codegen::Task task, void* frame, std::int64_t count) {
  if (count <= 0) return;
  task_seconds_.resize(count);
  struct Job {
    codegen::Task task;
    void* frame;
    double* seconds;
  } job{task, frame, task_seconds_.data()};
  const codegen::Task timed_task = [](void* context, std::int64_t number, std::int64_t thread) {
    const Job& own = *static_cast<const Job*>(context);
    own.seconds[number] = seconds_for([&] { own.task(own.frame, number, thread); });
  };
  const double here = seconds_for([&] { codegen::parallel_for(threads, timed_task, &job, count); });
  // The time that the model itself takes is no part of the call on any machine.
  const double modelling = seconds_for([&] {
    for (std::size_t i = 0; i < core_counts.size(); ++i)
      differences_.at(i) += seconds_on(core_counts.at(i), task_seconds_);
  });
  for (double& difference : differences_) difference -= here + modelling;
}

CoreModel::Seconds CoreModel::finish_call(double seconds) {
  Seconds estimates = std::exchange(differences_, {});
  for (double& estimate : estimates) estimate += seconds;
  return estimates;
}

}  // namespace kroton
