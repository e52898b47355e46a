#pragma once

// Switching rewrites and passes off by name, and tracing what they do.

#include <kroton/config.h>
#include <kroton/variable.h>

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kroton {

/// One thing that a rewrite did.
struct RewriteReport {
  std::string_view name;
  /// What it replaced, and with what. Undefined for a pass over a whole variant, which has the members below instead.
  Variable before{};
  Variable after{};
  std::string summary{};
  double seconds = 0;
  /// Prints the variant as the pass has left it.
  std::function<std::string()> listing{};
};

/// Names as a user writes them: in any letter case, with '_' or '-' for a space, and "all" for every one.
class RewriteNames {
 public:
  explicit RewriteNames(std::span<const std::string> names = {});

  bool contains(std::string_view name) const;

 private:
  std::set<std::string> plain_names_;
};

/// A ValueError that lists the known names, if a name in `given` is not among them.
void check_rewrite_names(std::span<const std::string> given, std::span<const std::string> known);

/// Says which rewrites may run, and is told what they do. The rewriter, `grad` and `lower` each use a control.
class RewriteControl {
 public:
  using Observer = std::function<void(const RewriteReport&)>;
  /// Has the last word when a rule applies: gives what is to replace `before`, or nothing to leave it.
  using Reviewer = std::function<Variable(const RewriteReport&)>;

  /// Everything runs, and nothing is traced.
  RewriteControl() = default;
  explicit RewriteControl(const Config& settings);

  bool is_enabled(std::string_view name) const { return !disabled_.contains(name); }
  void report(const RewriteReport& report) const;
  Variable review(const RewriteReport& report) const { return reviewer_ ? reviewer_(report) : report.after; }

  void add_observer(Observer observer) { observers_.push_back(std::move(observer)); }
  void set_reviewer(Reviewer reviewer) { reviewer_ = std::move(reviewer); }
  /// The same choices, for work that repeats what has been reported.
  RewriteControl unobserved() const;

 private:
  RewriteNames disabled_;
  std::vector<Observer> observers_;
  Reviewer reviewer_;
};

}  // namespace kroton
