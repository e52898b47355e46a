#include "compile/profiler.h"

#include <algorithm>
#include <map>
#include <set>

#include "codegen/abi.h"
#include "graph/diagnostics.h"

namespace kroton {
namespace {

std::vector<std::string> lines_of(const KernelSummary& kernel) {
  std::vector<std::string> lines;
  std::set<std::string> listed;
  for (const Variable& variable : kernel.computes) {
    const Place where = variable.node().origin().where;
    if (where.line() != 0 && listed.insert(place_text(where)).second) lines.push_back(place_text(where));
  }
  return lines;
}

void reset(const Meters& meters, std::span<std::int64_t> symbols) {
  for (const int symbol : {meters.cycles, meters.runs, meters.flops, meters.bytes, meters.tasks}) symbols[symbol] = 0;
}

/// The kernels of a fork divide its whole time in the proportions that its first part has measured.
std::vector<double> cycles_of_kernels(const LoweredVariant& variant, std::span<const std::int64_t> symbols) {
  const auto cycles_in = [&](const Meters& meters) { return static_cast<double>(symbols[meters.cycles]); };
  // By the symbol that holds the fork's cycles.
  std::map<int, double> first_parts;
  for (const KernelSummary& kernel : variant.kernels) {
    if (kernel.fork_meters) first_parts[kernel.fork_meters->cycles] += cycles_in(kernel.meters.value());
  }
  std::vector<double> cycles;
  for (const KernelSummary& kernel : variant.kernels) {
    const std::optional<Meters>& fork = kernel.fork_meters;
    const double scale = fork ? cycles_in(*fork) / std::max(first_parts.at(fork->cycles), 1.0) : 1;
    cycles.push_back(scale * cycles_in(kernel.meters.value()));
  }
  return cycles;
}

}  // namespace

void Profiler::add_pass(std::string_view name, double seconds) {
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(totals_.passes, name, &Profile::Pass::name);
  if (known != totals_.passes.end()) {
    known->seconds += seconds;
  } else {
    totals_.passes.push_back({std::string(name), seconds});
  }
}

void Profiler::add_transfers(const Profile::Transfers& before, const Profile::Transfers& after) {
  using Transfers = Profile::Transfers;
  const std::scoped_lock lock(mutex_);
  for (const auto count :
       {&Transfers::to_gpu, &Transfers::bytes_to_gpu, &Transfers::to_host, &Transfers::bytes_to_host})
    totals_.transfers.*count += after.*count - before.*count;
}

void Profiler::add_variant(const LoweredVariant& variant, int variant_number) {
  const std::scoped_lock lock(mutex_);
  // The variant may have the address of a variant that has been dropped, so overwrite any old entry.
  first_kernels_[&variant] = totals_.kernels.size();
  for (int number = 0; number < std::ssize(variant.kernels); ++number) {
    const KernelSummary& kernel = variant.kernels[number];
    totals_.kernels.push_back({kernel.title, variant_number, number, kernel.loop_depth, lines_of(kernel)});
    totals_.kernels.back().schedule = kernel.schedule;
  }
}

std::int32_t Profiler::measure(const LoweredVariant& variant, std::span<std::int64_t> symbols,
                               const std::function<std::int32_t()>& run, CoreModel* model) {
  reset(variant.meters.value(), symbols);
  for (const KernelSummary& kernel : variant.kernels) {
    reset(kernel.meters.value(), symbols);
    if (kernel.fork_meters) reset(*kernel.fork_meters, symbols);
  }
  const auto start = std::chrono::steady_clock::now();
  const std::int32_t status = run();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const CoreModel::Seconds estimates = model != nullptr ? model->finish_call(seconds) : CoreModel::Seconds();
  if (status != codegen::succeeded) return status;

  // The code has counted the cycles of the whole run too, so the counter's rate need not be known.
  const double cycle = seconds / static_cast<double>(std::max<std::int64_t>(symbols[variant.meters.value().cycles], 1));
  const std::scoped_lock lock(mutex_);
  ++totals_.calls;
  totals_.seconds += seconds;
  std::ranges::transform(modelled_, estimates, modelled_.begin(), std::plus());
  const std::vector<double> cycles = cycles_of_kernels(variant, symbols);
  const std::size_t first_row = first_kernels_.at(&variant);
  for (std::size_t i = 0; i < variant.kernels.size(); ++i) {
    const Meters& meters = variant.kernels[i].meters.value();
    Profile::Kernel& total = totals_.kernels[first_row + i];
    total.seconds += cycle * cycles[i];
    total.calls += symbols[meters.runs];
    total.flops += symbols[meters.flops];
    total.bytes += symbols[meters.bytes];
    total.tasks += symbols[meters.tasks];
  }
  return status;
}

Profile Profiler::profile() const {
  const std::scoped_lock lock(mutex_);
  Profile profile = totals_;
  double all = 0;
  for (const Profile::Kernel& kernel : profile.kernels) all += kernel.seconds;
  for (Profile::Kernel& kernel : profile.kernels) kernel.share = all > 0 ? kernel.seconds / all : 0;
  std::ranges::stable_sort(profile.kernels, std::greater(), &Profile::Kernel::seconds);
  if (const auto [on_1, on_16, on_64] = modelled_; on_16 > 0 && on_64 > 0) {
    profile.speedup_on_16_cores = on_1 / on_16;
    profile.speedup_on_64_cores = on_1 / on_64;
  }
  return profile;
}

}  // namespace kroton
