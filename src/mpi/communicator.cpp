// Starting and ending MPI, and making a `Communicator`, which also divides a machine's cores among its ranks.

#include <fmt/format.h>
#include <kroton/config.h>
#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "cuda/gpu.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "mpi/channel.h"
#include "mpi/thread_level.h"
#include "system/cpus.h"

namespace kroton::mpi {
namespace {

/// The CPU resources that a rank may use.
struct Allowance {
  cpu_set_t cores{};
  /// The inode of the control group whose quota limits the rank, or 0 if there is no quota. An inode is the same from
  /// every container.
  ino_t group = 0;
};

/// Sets `config().threads` to this rank's cores, divided by the number of ranks on its machine that may run on any of
/// those cores. A CPU quota is likewise divided among the ranks that it limits, and the ranks take the GPUs in turn.
void divide_machine(MPI_Comm ranks) {
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  int neighbours = 0;
  check(MPI_Comm_size(machine, &neighbours));
  int place = 0;
  check(MPI_Comm_rank(machine, &place));
  cuda::Gpu::take_in_turn(place);
  Allowance own;
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  const std::optional<CpuQuota> quota = cpu_quota();
  if (struct stat folder{}; quota && stat(quota->group.c_str(), &folder) == 0) own.group = folder.st_ino;
  std::vector<Allowance> all(neighbours);
  check(MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, machine));
  check(MPI_Comm_free(&machine));
  if (config().threads != Config().threads) return;

  const auto competing_ranks = static_cast<int>(std::ranges::count_if(all, [&](Allowance other) {
    CPU_AND(&other.cores, &other.cores, &own.cores);
    return CPU_COUNT(&other.cores) > 0;
  }));
  int threads = std::max(CPU_COUNT(&own.cores) / competing_ranks, 1);
  if (quota)
    threads =
        std::min(threads, quota->threads(static_cast<int>(std::ranges::count(all, own.group, &Allowance::group))));
  config().threads = threads;
}

bool is_running() {
  int has_begun = 0;
  int has_ended = 0;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  return has_begun != 0 && has_ended == 0;
}

void abort_job(const Communicator& world, std::string_view cause) {
  std::fflush(nullptr);
  fmt::print(stderr, "rank {} of {} has failed: {}\n", world.rank(), world.size(), cause);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/// Ends MPI at the end of a scope.
struct Finalizer {
  Finalizer() = default;
  Finalizer(const Finalizer&) = delete;
  Finalizer& operator=(const Finalizer&) = delete;
  ~Finalizer() {
    Channel::leave_all();
    // Open MPI can hang if one rank aborts while another is finalising.
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
  }
};

}  // namespace

Communicator::Communicator(MPI_Comm ranks, const CommunicatorOptions& options) {
  const Site site(Origin{.operation = "Communicator"});
  if (!is_running()) reject<CommunicationError>("MPI is not running; call MPI_Init first, or use mpi::run");
  if (ranks == MPI_COMM_NULL) reject<ValueError>("this rank is not in the communicator, which is MPI_COMM_NULL");
  require_thread_support();
  const Waiting waiting;
  if (waiting.is_violation()) reject<CommunicationError>("{}", Waiting::violation_message);
  const auto alone = lock_if_serialized();
  int is_between_groups = 0;
  check(MPI_Comm_test_inter(ranks, &is_between_groups));
  if (is_between_groups != 0) reject<ValueError>("an intercommunicator will not do; merge it with MPI_Intercomm_merge");
  impl_ = std::make_shared<Impl>(ranks, options);
  divide_machine(ranks);
}

int Communicator::rank() const { return impl_->channel->rank(); }
int Communicator::size() const { return impl_->channel->size(); }

int run(const std::function<int(const Communicator& world)>& body) {
  if (!body) throw ValueError("mpi::run: the body is an empty function");
  int has_begun = 0;
  MPI_Initialized(&has_begun);
  if (has_begun != 0) throw CommunicationError("mpi::run: MPI has been started already; make a Communicator instead");
  // MPI may provide a lower level of thread support. That is an error only for a use that needs more: see
  // thread_level.h.
  int provided = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided));
  const Finalizer finalizer;
  const Communicator world(MPI_COMM_WORLD);
  if (world.size() == 1) return body(world);
  try {
    return body(world);
  } catch (const std::exception& error) {
    abort_job(world, error.what());
  } catch (...) {
    abort_job(world, "an exception that is no std::exception");
  }
  return 1;
}

}  // namespace kroton::mpi
