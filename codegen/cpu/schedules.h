#pragma once

// A CPU's schedule for each kind of kernel.

#include "codegen/schedule/axes.h"
#include "codegen/schedule/cost.h"

namespace kroton::codegen {

/// Chooses among the schedules below. For a GPU, see `gpu::schedule`.
void schedule(Kernel kernel, const ScheduleContext& context);

/// Finds the arrays that the kernel would read many times with strided loads. Makes the kernel read a copy of each,
/// which is contiguous along the vector axis.
void pack_reused_operands(Kernel& kernel, const ScheduleContext& context);

/// Whether the kernel has so many points, and so short a body, that this many copies of the body pay.
bool is_worth_copying(const Kernel& kernel, const PointCost& cost, std::int64_t copies, const ScheduleContext& context);

/// Makes a reduction of a few terms into a map, if its vectors would not run along those terms anyway.
void unroll_short_reduction(Kernel& kernel, const ScheduleContext& context);

/// Gives each of a reduction's few results a store of its own, so that one pass over the terms computes them all.
void unroll_short_results(Kernel& kernel, const ScheduleContext& context);

/// Each of these returns false, and does nothing, unless the map is of its kind. See `InterleavedMap` for the first.
bool try_schedule_interleaved(const Kernel& map, const ScheduleContext& context);
bool try_schedule_transposing(const Kernel& map, const ScheduleContext& context);

void schedule_map(const Kernel& kernel, const ScheduleContext& context);
void schedule_scatter(const Kernel& kernel, const ScheduleContext& context);
void schedule_recurrence(const Kernel& kernel, const ScheduleContext& context);
/// Each of these returns false, and does nothing, unless the recurrence is of its kind. The second is for a running sum
/// of a few long lines.
bool try_schedule_compaction(const Kernel& kernel, const ScheduleContext& context);
bool try_schedule_sum_in_pieces(const Kernel& kernel, const ScheduleContext& context);
/// Returns false, and does nothing, unless few of the kernel's terms count. See `rare_flag_of`.
bool try_schedule_rare_sum(const Kernel& kernel, const ScheduleContext& context);
void schedule_reduction(const Kernel& kernel, const ScheduleContext& context);
/// Gives a total with the product of a term's two factors added. The right factor is the one that varies along the
/// columns, as in `ProductAxes`.
using MultiplyAdd = std::function<Scalar(Scalar left, Scalar right, Scalar total)>;
void schedule_product(const Kernel& kernel, const ScheduleContext& context, const MultiplyAdd& multiply_add = mul_add);
/// Returns false, and does nothing, unless the product's factors are 8-bit or 16-bit integers.
bool try_schedule_narrow_product(const Kernel& kernel, const ScheduleContext& context);
/// Returns false, and does nothing, unless the product is of a large matrix with its own transpose.
bool try_schedule_symmetric_product(const Kernel& kernel, const ScheduleContext& context);
void schedule_sort(const Kernel& kernel, const ScheduleContext& context);
/// Returns false, and does nothing, unless the sort gives all the positions of long lines of 8-byte elements.
bool try_schedule_sort_by_prefixes(const Kernel& kernel, const ScheduleContext& context);
/// Returns false, and does nothing, unless the sort has many short lines that lie across memory.
bool try_schedule_sort_side_by_side(const Kernel& kernel, const ScheduleContext& context);

}  // namespace kroton::codegen
