// Exports as C programs use them: through the header, a C compiler and a linker.

#include <kroton/export.h>
#include <kroton/nn.h>
#include <kroton/saved_function.h>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

class CProject {
 public:
  Exported add(const std::string& file, const Function& function, const ExportOptions& options = {}) {
    const Exported exported = export_function(folder / file, function, options);
    objects_ += " " + file;
    includes_ += "#include \"" + exported.header.filename().string() + "\"\n";
    return exported;
  }

  /// What a command prints, with its errors.
  std::string shell(const std::string& command) const {
    const std::string whole = "cd '" + folder.path().string() + "' && (" + command + ") >output 2>&1";
    const int status = std::system(whole.c_str());
    return bytes_in(folder / "output") + (status == 0 ? "" : "FAILED");
  }

  /// What a program with this `main` prints, which is nothing if each EXPECT holds.
  std::string run(const std::string& body, const std::string& helpers = "") const {
    std::ofstream(folder / "main.c")
        << "#include <assert.h>\n#include <complex.h>\n#include <errno.h>\n#include <math.h>\n#include <pthread.h>\n"
           "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
           "#define EXPECT(x) if (!(x)) puts(#x)\n"
        << includes_ << helpers << "\nint main(void) {\n"
        << body << "\n}\n";
    std::ofstream(folder / "headers.cpp") << includes_;
    return shell(
        "c++ -std=c++20 -Wall -Wextra -pedantic -Werror -fsyntax-only headers.cpp && "
        "cc -std=c99 -Wall -Wextra -pedantic -Werror -pthread main.c" +
        objects_ + " -o main && ./main");
  }

  ScratchFolder folder;

 private:
  std::string objects_;
  std::string includes_;
};

TEST_CASE("two exports link into one program, and need no symbol") {
  const Variable x = input({DType::Float32, {2, 3}}, "x");
  const Shared w = shared(counting({3, 40}, DType::Float32), "w");
  CProject project;
  project.add("first.o", function({x}, sum(dot(x, w)).named("total")));
  project.add("libsecond.a",
              function({x}, {exp(x), zeros({10'000}), tile(x, {500, 1}), sin(cast(x, DType::Float64) * 1e30)}));
  CHECK(project.shell("nm -u first.o libsecond.a | grep -c ' [Uw] ' || true") == "0\n");
  CHECK(project.shell("nm -g --format=just-symbols first.o") == "first_measure\nfirst_run\n");
  CHECK(project.run(R"(
    static char workspace[FIRST_WORKSPACE_BYTES + SECOND_WORKSPACE_BYTES];
    static float x[6] = {0, 0, 1, 0, 0, 0}, total, powers[6], tiles[3000];
    static double zeros[10000] = {1}, sines[6];
    first_call first = {.x = x, .total = &total, .workspace = workspace, .workspace_bytes = FIRST_WORKSPACE_BYTES};
    EXPECT(first_run(&first) == FIRST_OK && first.error == NULL && total == 3980);
    EXPECT(first.workspace_needed == FIRST_WORKSPACE_BYTES);
    second_call second = {.x = x, .output0 = powers, .output1 = zeros, .output2 = tiles, .output3 = sines,
                          .workspace = workspace, .workspace_bytes = sizeof workspace};
    EXPECT(second_run(&second) == SECOND_OK && powers[0] == 1 && zeros[0] == 0 && tiles[2996] == 1);)") == "");
}

TEST_CASE("an export with a free batch measures its workspace, and returns a code for each mistake") {
  const Variable x = dmatrix("x"), y = dvector("y"), i = lscalar("i");
  const Variable rows = sort(dot(x, shared(counting({2, 3}))) + expand_dims(y, 1), {0});
  const auto [picked, where] = std::pair(rows[i], Location::current());
  CProject project;
  project.add("net.o", function({x, y, i}, {rows, assert_that(picked, y < 100, "y is */ too \"large\"")}),
              {.output_names = {"rows", "row"}});
  CHECK(project.run(R"(
    double x[] = {1, 0, 0, 0, 0, 1}, y[] = {0, 10, 20}, rows[9], row[3];
    int64_t i = 2;
    net_call good = {.x = x, .x_shape = {3, 2}, .y = y, .y_shape = {3}, .i = &i, .rows = rows, .rows_capacity = 9, .row = row};
    EXPECT(net_measure(&good) == NET_OK && good.rows_needed == 9 && good.rows_shape[0] == 3 && good.rows_shape[1] == 3);
    good.workspace_bytes = good.workspace_needed;
    good.workspace = malloc(good.workspace_bytes);
    EXPECT(net_run(&good) == NET_OK && row[0] == 23 && rows[3] == 10);

    net_call call;
    #define REFUSES(change, status, text) call = good; change; EXPECT(net_run(&call) == status && strstr(call.error, text))
    REFUSES(call.workspace_bytes -= 1, NET_WORKSPACE_ERROR, "workspace");
    REFUSES(call.workspace = NULL, NET_WORKSPACE_ERROR, "workspace");
    REFUSES(call.rows_capacity = 8, NET_CAPACITY_ERROR, "rows_capacity");
    REFUSES(call.x_shape[1] = 3, NET_SHAPE_ERROR, "x_shape[1] is not 2");
    REFUSES(call.y_shape[0] = 1, NET_SHAPE_ERROR, "y_shape[0] is not x_shape[0]");
    REFUSES(call.x_shape[0] = call.y_shape[0] = -1, NET_SHAPE_ERROR, "negative");
    REFUSES(call.x_shape[0] = call.y_shape[0] = INT64_MAX, NET_SHAPE_ERROR, "too large");
    REFUSES(call.y = NULL, NET_ARGUMENT_ERROR, "y is null");
    REFUSES(call.row = y, NET_ARGUMENT_ERROR, "overlaps");
    REFUSES(call.row = rows + 6, NET_ARGUMENT_ERROR, "overlaps");
    REFUSES(y[2] = 100, NET_VALUE_ERROR, "y is */ too \"large\"");
    REFUSES(y[2] = 0; i = 3, NET_INDEX_ERROR, ")" +
                    place(where) + R"(");
    EXPECT(net_run(NULL) == NET_ARGUMENT_ERROR);
    i = 0;
    call = good;
    call.x_shape[0] = call.y_shape[0] = 1;
    EXPECT(net_run(&call) == NET_OK && call.rows_shape[0] == 1 && row[2] == 2);
    free(good.workspace);)") == "");
}

TEST_CASE("an export stretches just the axes that do so in its example") {
  const Variable a = dvector("a"), b = dvector("b");
  CProject project;
  project.add("stretch.o", function({a, b}, a + b), {.shapes = {{unknown}, {1}}});
  project.add("same.o", function({a, b}, a + b));
  project.add("first.o", function({a}, a - a[slice(0, 1)]));
  project.add("rest.o", function({a, b}, a + b[slice(1, none)]), {.example = {{5}, {2}}});
  CHECK(project.run(R"(
    double a[] = {1, 2}, b = 10, sums[2];
    stretch_call stretch = {.a = a, .a_shape = {2}, .b = &b, .output0 = sums, .output0_capacity = 2};
    EXPECT(stretch_run(&stretch) == STRETCH_OK && sums[1] == 12);
    same_call same = {.a = a, .a_shape = {2}, .b = &b, .b_shape = {1}, .output0 = sums, .output0_capacity = 2};
    EXPECT(same_run(&same) == SAME_SHAPE_ERROR);
    first_call first = {.a = a, .a_shape = {2}, .output0 = sums, .output0_capacity = 2};
    EXPECT(first_run(&first) == FIRST_OK && sums[1] == 1);
    rest_call rest = {.a = a, .a_shape = {2}, .b = a, .b_shape = {2}, .output0 = sums, .output0_capacity = 2};
    EXPECT(rest_run(&rest) == REST_OK && sums[0] == 3);)") == "");
}

TEST_CASE("too little room for what values decide tells the size, and leaves the state as it was") {
  const Variable x = input({DType::Float64, {4}}, "x");
  const Shared seen = shared(doubles({7}), "seen"), calls = shared(0, "calls");
  const Variable positive = x[x > 0];
  CProject project;
  project.add("log.o", function({x}, positive.named("positive"),
                                {.updates = {{seen, concatenate({seen, positive})}, {calls, calls + 1}}}));
  CHECK(project.run(R"(
    static char workspace[4096];
    double x[] = {1, -1, 2, 3}, positive[3], seen[4];
    log_state state = {.seen = seen};
    EXPECT(log_init(&state) == LOG_CAPACITY_ERROR && state.seen_needed == 1);
    state.seen_capacity = 3;
    EXPECT(log_init(&state) == LOG_OK && state.seen_shape[0] == 1 && seen[0] == 7);
    log_call call = {.x = x, .positive = positive, .positive_capacity = 2, .state = &state,
                     .workspace = workspace, .workspace_bytes = sizeof workspace};
    EXPECT(log_run(&call) == LOG_CAPACITY_ERROR && call.positive_needed == 3);
    call.positive_capacity = 3;
    EXPECT(log_run(&call) == LOG_CAPACITY_ERROR && state.seen_needed == 4);
    EXPECT(state.calls == 0 && state.seen_shape[0] == 1);
    state.seen_capacity = 4;
    EXPECT(log_run(&call) == LOG_OK && call.positive_shape[0] == 3 && positive[2] == 3);
    EXPECT(state.calls == 1 && state.seen_shape[0] == 4 && seen[0] == 7 && seen[3] == 3);)") == "");
}

TEST_CASE("a device goes on learning, and predicts with the weights that it has learnt") {
  nn::Initializer init(1);
  const nn::Linear model(init, 2, 1);
  const Variable x = input({DType::Float32, {3, 2}}, "x"), y = input({DType::Float32, {3, 1}}, "y");
  const Variable loss = nn::mse_loss(model(x), y);
  CProject project;
  project.add(
      "learn.o",
      function({x, y}, loss.named("loss"), {.updates = nn::Adam(model.parameters(), {.rate = 0.05}).minimize(loss)}),
      {.variable_names = model.state()});
  project.add("predict.o", function({x}, model(x).named("y")), {.supplied = true, .variable_names = model.state()});
  CHECK(project.run(R"(
    static char workspace[LEARN_WORKSPACE_BYTES + PREDICT_WORKSPACE_BYTES];
    static predict_prepared prepared[2];
    float x[] = {0, 0, 1, 0, 0, 1}, y[] = {1, 3, -2}, loss, guess[3];
    learn_state state;
    EXPECT(learn_init(&state) == LEARN_OK);
    learn_call learn = {.x = x, .y = y, .loss = &loss, .state = &state, .workspace = workspace, .workspace_bytes = LEARN_WORKSPACE_BYTES};
    for (int step = 0; step < 1000; ++step) EXPECT(learn_run(&learn) == LEARN_OK);
    EXPECT(loss < 1e-6 && learn.workspace_needed == LEARN_WORKSPACE_BYTES);

    predict_call predict = {.x = x, .y = guess, .prepared = prepared, .workspace = workspace, .workspace_bytes = sizeof workspace};
    EXPECT(predict_run(&predict) == PREDICT_ARGUMENT_ERROR);
    predict_weights weights = {.weight = state.weight};
    EXPECT(predict_prepare(&weights, prepared) == PREDICT_ARGUMENT_ERROR);
    weights.bias = (const float*)((const char*)state.bias + 1);
    EXPECT(predict_prepare(&weights, prepared) == PREDICT_ARGUMENT_ERROR);
    weights.bias = state.bias;
    EXPECT(predict_prepare(&weights, prepared) == PREDICT_OK);
    memset(&state, 0, sizeof state);
    EXPECT(predict_run(&predict) == PREDICT_OK && guess[2] > -2.01 && guess[2] < -1.99);
    #define SHOW(member, type, count, name) printf("%s %d\n", name, count);
    PREDICT_WEIGHTS(SHOW))") == "weight 2\nbias 1\n");
}

TEST_CASE("an export shares its tasks through the caller's parallel-for, and calls run side by side") {
  const Variable x = input({DType::Float32, {256, 256}}, "x");
  CProject project;
  project.add("big.o", function({x}, tanh(dot(dot(x, x), x) / 1000).named("y")));
  const std::string threads = R"(
    typedef struct { void (*task)(void*, int64_t); void* frame; int64_t first, count; } Share;
    static void* work(void* given) {
      const Share* share = given;
      for (int64_t i = share->first; i < share->count; i += 2) share->task(share->frame, i);
      return NULL;
    }
    static void on_two_threads(void* uses, void (*task)(void*, int64_t), void* frame, int64_t count) {
      Share shares[] = {{task, frame, 0, count}, {task, frame, 1, count}};
      pthread_t other;
      pthread_create(&other, NULL, work, &shares[1]);
      work(&shares[0]);
      pthread_join(other, NULL);
      ++*(int*)uses;
    }
    static void* call_it(void* call) { return big_run(call) == BIG_OK ? call : NULL; })";
  CHECK(project.run(R"(
    static char workspaces[3][BIG_WORKSPACE_BYTES];
    static float x[65536], y[3][65536];
    for (int i = 0; i < 65536; ++i) x[i] = (float)(i % 101 - 50) / 37;
    big_call calls[3];
    for (int i = 0; i < 3; ++i) calls[i] = (big_call){.x = x, .y = y[i], .workspace = workspaces[i], .workspace_bytes = BIG_WORKSPACE_BYTES};
    EXPECT(call_it(&calls[0]) && y[0][1] != 0);
    int uses = 0;
    calls[1].parallel_for = on_two_threads;
    calls[1].parallel_context = &uses;
    pthread_t other;
    pthread_create(&other, NULL, call_it, &calls[2]);
    EXPECT(call_it(&calls[1]) && uses >= 2);
    pthread_join(other, NULL);
    EXPECT(memcmp(y[0], y[1], sizeof x) == 0 && memcmp(y[0], y[2], sizeof x) == 0);)",
                    threads) == "");
}

TEST_CASE("an output that carries an update or is merged with another keeps its name, also through a saved function") {
  const Variable x = dvector("x"), twice = (2 * x).named("twice");
  const Shared calls = shared(0, "calls");
  const auto counted = [&](const Variable& value) { return with_update(value, calls, calls + 1); };
  const Function f =
      function({x}, {counted(twice).named("first"), counted(twice).named("second"), counted(twice),
                     counted(x).named("same"), counted(counted(-x)).named("outer"), (-x).named("negative")});
  const ScratchFolder folder;
  save_function(folder / "f", f);
  for (const Function& function : {f, load_function(folder / "f")}) {
    std::string members;
    for (const ExportedTensor& output : export_function(folder / "f.o", function).outputs) members += output.name + " ";
    CHECK(members == "first second twice same outer negative ");
  }
  CHECK(twice.name() == "twice");
  CHECK(f(doubles({1, 2}))[1] == doubles({2, 4}));
  CHECK(calls.get_value().item<int>() == 6);
}

TEST_CASE("users' names become valid C") {
  const std::vector<std::string> names{"int",       "class",     "errno", "I", "NULL", "x",      "X",
                                       "x_shape",   "workspace", "2nd",   "",  "重み", "__a__b", "*/ #error\n\"\\ ?\?/",
                                       "odd_state", "int64_t"};
  List<In> inputs;
  Variable total = 0.0;
  for (const std::string& name : names) {
    inputs.emplace_back(dvector(name));
    total += sum(inputs.back().variable) + shared(1.0, name);
  }
  const Shared counter = shared(0, "for");
  CProject project;
  const Exported exported = project.add(
      "odd.o", function(inputs, total.named("x"), {.updates = {{counter, counter + 1}}}), {.supplied = true});
  std::string members;
  for (const ExportedTensor& input : exported.inputs) members += input.name + " ";
  CHECK(members ==
        "int_2 class_2 errno_2 i null x x_2 x_shape_2 workspace_2 v_2nd input10 input11 a_b error_2 odd_state_2 "
        "int64_t_2 ");
  std::string lines;
  for (const std::string& name : names) lines += name + "\n";
  CHECK(project.run("#define SHOW(member, type, count, name) puts(name);\nODD_WEIGHTS(SHOW)") == lines);
}

TEST_CASE("what cannot be exported is refused by name, and nothing is written") {
  const ScratchFolder folder;
  const Variable x = dmatrix("x");
  const Function f = function({x}, x + 1);
  const auto refusal = [&](const Function& function, const ExportOptions& options = {}) {
    export_function(folder / "f.o", function, options);
  };
  CHECK_ERROR_HERE(refusal(function({x}, print(x, "x"))), ExportError, "the op print cannot be exported");
  const ExternalOp own({.name = "mine", .results_like = std::identity(), .compute = [](auto, auto) {}});
  CHECK_ERROR(refusal(function({x}, own(x))), ExportError, "the op mine");
  for (const char* name : {"2fast", "my-net", "_net", "a__b", "../net"})
    CHECK_ERROR(refusal(f, {.name = name}), ExportError, "cannot begin names in C");
  CHECK_ERROR_HERE(export_function(folder / "my net.o", f), ExportError, "\"my net\"", ".name");
  CHECK_ERROR(export_function(folder / "f.so", f), ExportError, ".o or .a");
  CHECK_ERROR(export_function(folder / "missing/f.o", f), IoError, "missing/f.o");
  CHECK_ERROR(refusal(f, {.target = "z80"}), ValueError, "z80", "cortex-m4");
  CHECK_ERROR(refusal(f, {.target = "aarch64", .cpu = "znver3"}), ValueError, "znver3", "cortex-a53");
  CHECK_ERROR(refusal(f, {.shapes = {{2}}}), ShapeError, "x (float64[?, ?])", "[2]");
  CHECK_ERROR(refusal(f, {.shapes = {{2, 2}, {2, 2}}}), TypeError, "1 inputs", "2 shapes");
  CHECK_ERROR(refusal(f, {.output_names = {"a", "b"}}), TypeError, "1 outputs", "2 names");
  CHECK_ERROR(refusal(function({x}, dot(x, x)), {.shapes = {{2, 3}}}), ShapeError, "3 and 2");
  CHECK_ERROR(refusal(f, {.supplied = {shared(1.0, "stranger")}}), ExportError, "none of the variables", "stranger");
  CHECK(folder.file_count() == 0);

  std::ofstream(folder / "f.h") << "// Mine.\n";
  CHECK_ERROR(refusal(f), ExportError, "f.h is not from an export");
  std::filesystem::create_directory(folder / "g.h");
  CHECK_ERROR(refusal(f, {.name = "g"}), IoError, "g.h");
  CHECK(folder.file_count() == 2);
}

}  // namespace
}  // namespace kroton::testing
