// A profile as two tables.

#include <fmt/format.h>
#include <kroton/profile.h>

#include <algorithm>
#include <ostream>

#include "graph/diagnostics.h"
#include "print/labels.h"

namespace kroton {
namespace {

constexpr std::size_t max_lines = 6;

std::string time_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s ", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} us", seconds * 1e6);
}

std::string rate_text(const Profile::Kernel& kernel) {
  if (kernel.seconds <= 0) return "";
  const auto rate = [&](std::int64_t amount) { return static_cast<double>(amount) / kernel.seconds / 1e9; };
  return kernel.flops > 0 ? fmt::format("{:.1f} GFLOP/s", rate(kernel.flops))
                          : fmt::format("{:.1f} GB/s   ", rate(kernel.bytes));
}

std::string lines_text(std::span<const std::string> lines) {
  const std::size_t shown = std::min(lines.size(), max_lines);
  const std::string text = printable(join(lines.first(shown), " "));
  return shown == lines.size() ? text : fmt::format("{} and {} more", text, lines.size() - shown);
}

std::string kernel_table(std::span<const Profile::Kernel> kernels) {
  constexpr std::string_view row = "{:>6} {:>10} {:>9} {:>6} {:>15}  {}\n";
  const bool has_variants = std::ranges::any_of(kernels, &Profile::Kernel::variant);
  std::string text = fmt::format(row, "share", "time", "calls", "tasks", "rate   ", "kernel");
  for (const Profile::Kernel& kernel : kernels) {
    std::string what = std::to_string(kernel.number);
    if (has_variants) what += fmt::format(" of variant {}", kernel.variant);
    what += fmt::format("{}: {}", loop_note(kernel.loop_depth), printable(kernel.title));
    if (!kernel.lines.empty()) what += "  " + lines_text(kernel.lines);
    if (!kernel.schedule.empty()) what += fmt::format("  ({})", kernel.schedule);
    text += fmt::format(row, fmt::format("{:.1f}%", 100 * kernel.share), time_text(kernel.seconds), kernel.calls,
                        kernel.tasks / std::max<std::int64_t>(kernel.calls, 1), rate_text(kernel), what);
  }
  return text;
}

}  // namespace

std::string to_string(const Profile& profile) {
  std::string text = fmt::format("profile of {}: {} {} in {}\n", printable(profile.name), profile.calls,
                                 profile.calls == 1 ? "call" : "calls", time_text(profile.seconds));
  if (!profile.kernels.empty()) text += kernel_table(profile.kernels);
  if (std::ranges::any_of(profile.kernels, [](const Profile::Kernel& kernel) { return kernel.tasks > kernel.calls; }))
    text += fmt::format("modelled speed-up: {:.1f} on 16 cores, {:.1f} on 64\n", profile.speedup_on_16_cores,
                        profile.speedup_on_64_cores);
  if (const auto& [to_gpu, bytes_to_gpu, to_host, bytes_to_host] = profile.transfers; to_gpu + to_host > 0)
    text += fmt::format("transfers: {} to the GPU ({} bytes), {} to the host ({} bytes)\n", to_gpu, bytes_to_gpu,
                        to_host, bytes_to_host);
  double all = 0;
  for (const Profile::Pass& pass : profile.passes) all += pass.seconds;
  text += "compiled in " + time_text(all);
  for (const Profile::Pass& pass : profile.passes) {
    text += fmt::format("\n{:>5.1f}% {:>10}  {}", all > 0 ? 100 * pass.seconds / all : 0, time_text(pass.seconds),
                        pass.name);
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) { return out << to_string(profile); }

}  // namespace kroton
