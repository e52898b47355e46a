// The guards that the property tests rely on are really there.

#include "support/guarded_memory.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "codegen/jit.h"
#include "support/guarded_heap.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

/// The kernel reports a bad address where the process would get a signal.
bool is_readable(const std::byte* address) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const bool was_written = syscall(SYS_write, ends[1], address, 1) == 1;
  for (const int end : ends) close(end);
  return was_written;
}

TEST_CASE("a guarded call's arguments and temporaries each touch a guard page") {
  const Edge edge = GENERATE(Edge::First, Edge::Last);
  int guarded = 0;
  const ExternalOp inspect(
      {.name = "inspect",
       .results_like = [](const Variables& inputs) { return Variables{inputs[0]}; },
       .compute =
           [&](std::span<const Tensor> inputs, std::span<Tensor> /*results*/) {
             for (const Tensor& input : inputs) {
               const std::span<const std::byte> bytes = input.bytes();
               CHECK(is_readable(bytes.data()));
               guarded += is_readable(edge == Edge::First ? bytes.data() - 1 : bytes.data() + bytes.size()) ? 0 : 1;
             }
           }});
  const Variable x = dvector("x");
  const Function f = function({x}, inspect(x, x + 1), {.mode = Mode::FastRun});
  GuardedMemory(edge).call(f, std::array{counting({1024})}, {});
  CHECK(guarded == 2);
}

TEST_CASE("no work moves ahead of the check that keeps its reads in bounds") {
  const Tensor few_rows = Tensor::ones({4, 4096}), wide = Tensor::ones({8, 4000});
  GuardedMemory memory(Edge::Last);
  const Variable x = dmatrix("x"), n = lscalar("n");
  const auto call = [&](const Variable& result) {
    return memory.call(function({x, n}, result, {.on_unused_input = Policy::Ignore}), std::vector<Tensor>{wide, 3},
                       {})[0];
  };
  const Shared w = [&] {
    const GuardedHeap heap(Edge::Last);
    return shared(few_rows);
  }();
  const Variable source = GENERATE(false, true) ? Variable(w) : 2 * w;
  const auto rows = [&](const Variable& count) { return source(slice(0, count), slice(0, 8)); };
  const Variable steady = shared(Tensor::ones({4000, 8}));

  CHECK(call(ifelse(n == shape(x, 1), sum(dot(x, rows(n))), -1.0)) == Tensor(-1.0));
  CHECK(call(ifelse(n == shape(x, 1), sum(dot(x, -rows(n))), -1.0)) == Tensor(-1.0));
  CHECK_ERROR(call(n * sum(rows(n) * steady)), ShapeError, "3 and 4000");
  CHECK_ERROR(call(n * sum(reshape(rows(n), {4000, 8}))), ShapeError, "reshape");
  CHECK_ERROR(call(n * sum(specify_shape(rows(n), {4000, 8}))), ShapeError, "specify_shape");
  const auto step = [&](const ScanStep& at) { return StepResults{.collect = dot(x, rows(at.number + 1))}; };
  CHECK_ERROR(call(scan({.steps = 2}, step).collected[0]), ShapeError, "step 0");
}

TEST_CASE("the bytes before an entry of generated code are on its page, since Clang's -fsanitize=function reads them") {
  const codegen::NativeCode code({}, codegen::host_target("native", 0));
  constexpr std::uintptr_t page_bytes = 4096, bytes_read = 8;
  CHECK(reinterpret_cast<std::uintptr_t>(code.shapes) % page_bytes >= bytes_read);
  CHECK(reinterpret_cast<std::uintptr_t>(code.run) % page_bytes >= bytes_read);
}

}  // namespace
}  // namespace kroton::testing
