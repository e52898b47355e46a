#pragma once

// What the passes need to know beside the stages themselves. None of it refers to a graph, so a pass can run alone.

#include <optional>

#include "codegen/target.h"
#include "rewrite/rewrite_control.h"

namespace kroton {

/// The name under which both `fuse_stages` and the inlining in `inline_stages` are switched off.
inline constexpr std::string_view fusion_name = "fusion";
/// The same for `cache_stages`.
inline constexpr std::string_view caching_name = "caching between calls";
/// The same for `unroll_small_axes`, and for the unrolling of short loops.
inline constexpr std::string_view unrolling_name = "unrolling";
/// The same for a choice that `schedule_stages` makes.
inline constexpr std::string_view winograd_name = "winograd";
inline constexpr std::string_view splitting_name = "splitting by rows";

/// One extent of an input or a shared variable.
struct LeafExtent {
  /// What it is in the call at hand, if there is one.
  std::optional<std::int64_t> value;
  /// Whether the variant is to serve other values too.
  bool is_free = false;
  /// Whether the user has made it free, and so counts on one compilation.
  bool is_declared_free = false;
};

struct LoweringOptions {
  const codegen::Target& target;
  const RewriteControl& control;
  /// Whether an update may be written over its leaf.
  bool may_update_in_place = true;
  /// Whether the code is to keep `Meters` for each kernel.
  bool is_profiled = false;
  /// Whether the verifier runs after each pass.
  bool verifies = false;
};

}  // namespace kroton
