#include "rewrite/rewrite_control.h"

#include <algorithm>
#include <sstream>

#include "graph/diagnostics.h"
#include "graph/site.h"

namespace kroton {
namespace {

constexpr const char* every_name = "all";

std::string plain(std::string_view name) {
  std::string result(name);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    if (letter == '_' || letter == '-') letter = ' ';
  }
  return result;
}

std::string trace_line(const RewriteReport& report) {
  if (!report.before.defined()) return fmt::format("[{}] {}", report.name, report.summary);
  const Site site(report.before.node().origin());
  const std::string change = fmt::format("{} -> {}", brief(report.before), brief(report.after));
  return fmt::format("[{}] {}", report.name, at_current_site(change));
}

}  // namespace

RewriteNames::RewriteNames(std::span<const std::string> names) {
  for (const std::string& name : names) plain_names_.insert(plain(name));
}

bool RewriteNames::contains(std::string_view name) const {
  return !plain_names_.empty() && (plain_names_.contains(every_name) || plain_names_.contains(plain(name)));
}

void check_rewrite_names(std::span<const std::string> given, std::span<const std::string> known) {
  for (const std::string& name : given) {
    if (plain(name) == every_name || std::ranges::count(known, plain(name), plain) != 0) continue;
    reject<ValueError>("unknown rewrite '{}'; the choices are {}, {}", name, every_name, join(known));
  }
}

RewriteControl::RewriteControl(const Config& settings) : disabled_(settings.disable_rewrites) {
  if (settings.trace_rewrites.empty() || !settings.print) return;
  add_observer([traced = RewriteNames(settings.trace_rewrites), print = settings.print](const RewriteReport& report) {
    if (!traced.contains(report.name)) return;
    print(trace_line(report));
    std::istringstream lines(report.listing ? report.listing() : "");
    for (std::string line; std::getline(lines, line);) print("  " + line);
  });
}

void RewriteControl::report(const RewriteReport& report) const {
  for (const Observer& observer : observers_) observer(report);
}

RewriteControl RewriteControl::unobserved() const {
  RewriteControl control;
  control.disabled_ = disabled_;
  return control;
}

}  // namespace kroton
