#include "function/seats.h"

#include "graph/traversal.h"
#include "ops/effect.h"

namespace kroton {
namespace {

/// For so long a thread that still exists may pause between large calls, while others make small ones.
constexpr std::chrono::seconds longest_pause{1};

/// Every effect gives up, since the other processes may be waiting at any of them.
std::exception_ptr give_up_behind(const FunctionGraph& graph, const void* awaited) noexcept try {
  std::exception_ptr first;
  for (const Variable& variable : post_order(graph.results)) {
    const Effect* const effect = as_effect(variable.node());
    const std::exception_ptr error = effect != nullptr ? effect->give_up_behind(awaited) : nullptr;
    if (!first) first = error;
  }
  return first;
} catch (...) {
  return std::current_exception();
}

}  // namespace

Workspace::Workspace(CompiledFunction& code, std::span<const Variable> leaves) : state(code.graph, leaves, trimmer) {
  if (code.variants) native = CompiledCall::make(code.graph, leaves, *code.variants, code.settings, trimmer);
}

Seats::Seats(CompiledFunction& code, std::span<const Variable> leaves)
    : code_(code),
      leaves_(leaves),
      only_workspace_(code.graph.update_count() > 0 ? std::make_shared<Workspace>(code, leaves) : nullptr) {}

Seats::~Seats() {
  // A workspace may be the last to hold a variant's code.
  const ScopedClaim against_fork;
  for (const Seat* seat = first_; seat != nullptr;) delete std::exchange(seat, seat->next);
  only_workspace_.reset();
}

Seat& Seats::reserve_another() {
  const pid_t thread = this_thread_id();
  const auto try_reserving = [&](bool must_be_own) {
    Seat* seat = first_;
    while (seat != nullptr && ((must_be_own && seat->thread != thread) || !seat->claim.try_reserve()))
      seat = seat->next;
    return seat;
  };
  Seat* seat = try_reserving(true);
  if (seat == nullptr) seat = try_reserving(false);
  if (seat == nullptr) seat = &add_reserved_seat();
  seat->thread.store(thread, std::memory_order_relaxed);
  seat->recent_thread.store(thread, std::memory_order_relaxed);
  return *seat;
}

Seat& Seats::add_reserved_seat() {
  const FunctionGraph& graph = code_.graph;
  std::vector<Variable> updated;
  for (int update = 0; update < graph.update_count(); ++update)
    updated.push_back(leaves_[graph.leaf_of_update(update)]);
  auto* const seat = new Seat(leaves_.subspan(graph.input_count), updated,
                              [&graph](const void* awaited) { return give_up_behind(graph, awaited); });
  seat->claim.try_reserve();
  for (seat->next = first_; !first_.compare_exchange_weak(seat->next, seat);) {
  }
  return *seat;
}

void Seats::give_workspace(Seat& seat) {
  seat.workspace = only_workspace_ ? only_workspace_ : std::make_shared<Workspace>(code_, leaves_);
}

void Seats::trim(Seat& seat, bool has_succeeded) noexcept try {
  auto& [trimmer, state, native] = *seat.workspace;
  const bool has_review = trimmer.begin_review(has_succeeded);
  if (keeps_memory_ || (code_.variants && code_.variants->is_frozen())) return;
  if (has_review) state.review_memory();
  if (has_review && native) native->review_memory(state);
  if (only_workspace_) return;
  if (seat.held_bytes != trimmer.held_bytes()) seat.held_bytes = trimmer.held_bytes();
  if (trimmer.ends_a_period()) sweep(seat);
} catch (const std::exception&) {
  return;  // The call's updates have landed, so it may not fail now. The memory stays until the next review.
}

void Seats::sweep(const Seat& own) {
  for (Seat* seat = first_; seat != nullptr; seat = seat->next) {
    if (seat == &own || seat->held_bytes == 0) continue;
    const auto now = std::chrono::steady_clock::now();
    if (seat->recent_thread != Seat::nobody) {
      seat->cleared_at = now;
      seat->recent_thread = Seat::nobody;
      continue;
    }
    // A thread that makes calls like this seat's keeps its memory however seldom it calls.
    const bool is_surplus = seat->held_bytes > 2 * own.held_bytes && now - seat->cleared_at.load() > longest_pause;
    if (!(is_surplus || has_ended(seat->thread)) || !seat->claim.try_reserve()) continue;
    const std::shared_ptr<Workspace> unneeded = std::move(seat->workspace);
    seat->held_bytes = 0;
    seat->claim.release();
    if (unneeded) unneeded->trimmer.discard_large_tensors();
  }
}

}  // namespace kroton
