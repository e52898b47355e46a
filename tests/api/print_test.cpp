#include <kroton/kroton.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "support/catch.h"

namespace kroton {
namespace {

namespace fs = std::filesystem;

std::size_t count(std::string_view text, std::string_view part) {
  std::size_t found = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

std::string read(const fs::path& file) { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); }

/// Runs a test in an empty working directory, and puts the PATH back after it.
class InScratchFolder {
 public:
  InScratchFolder() {
    std::string pattern = fs::temp_directory_path() / "kroton-print-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    folder_ = pattern;
    fs::current_path(folder_);
  }
  ~InScratchFolder() {
    setenv("PATH", search_path_.c_str(), 1);
    fs::current_path(root_);
    fs::remove_all(folder_);
  }

  std::ptrdiff_t file_count() const { return std::distance(fs::directory_iterator(folder_), {}); }
  void search_only_here() const { setenv("PATH", folder_.c_str(), 1); }

 private:
  std::string search_path_ = std::getenv("PATH");
  fs::path root_ = fs::current_path();
  fs::path folder_;
};

class TwoResults : public Op {
 public:
  std::string_view name() const override { return "both"; }
  std::vector<Type> result_types(std::span<const Variable> inputs) const override {
    return {inputs[0].type(), inputs[0].type()};
  }
};

Function training_step() {
  const Variable x = fvector("x");
  const Shared w = shared(Tensor::ones({3, 2}, DType::Float32), "W");
  const Variable cost = sum(tanh(dot(w, x)));
  return function({x}, cost, {.updates = {{w, w - 0.5 * grad(cost, w)}}, .name = "train", .mode = Mode::FastRun});
}

TEST_CASE("pp writes a formula") {
  const Variable x = dvector("x"), y = dvector("y");
  CHECK(pp(x + 2 * y) == "(x + (2 * y))");
  CHECK(pp(exp(x) * array({0.5, 2.0})) == "(exp(x) * [0.5, 2])");
  CHECK(pp(constant(9.81, "g") * shared(1.0, "m")) == "(g * m)");
  CHECK((std::ostringstream() << x / y).str() == "(x / y)");
}

TEST_CASE("pp tells leaves apart") {
  const Variable x = dscalar("x");
  CHECK(pp(x + dscalar("x#2") + dscalar("x") + x) == "(((x + x#2) + x#3) + x)");
  CHECK(pp(fvector() + fvector()) == "(<float32[?]> + <float32[?]>#2)");
}

TEST_CASE("pp names a large repeated part once") {
  const Variable x = dscalar("t1");
  const Variable small = sin(x);
  CHECK(pp(small * small) == "(sin(t1) * sin(t1))");

  const Variable large = small + cos(x) + exp(x);
  CHECK(pp(large * large) == "t2 = ((sin(t1) + cos(t1)) + exp(t1))\n(t2 * t2)");
  large.named("energy");
  CHECK_THAT(pp(large * large), StartsWith("energy = ") && EndsWith("\n(energy * energy)"));
}

TEST_CASE("debugprint writes a tree, and a repeated branch once") {
  const Variable h = tanh(fvector("x")).named("h");
  CHECK(debugprint(h * h + shared(Tensor::ones({2}, DType::Float32), "b")) ==
        "#4 add : float32[?]\n"
        "├─ #2 mul : float32[?]\n"
        "│  ├─ #1 tanh 'h' : float32[?]\n"
        "│  │  └─ #0 input 'x' : float32[?]\n"
        "│  └─ #1 tanh 'h' : float32[?] (see above)\n"
        "└─ #3 shared 'b' : float32[?]\n");
}

TEST_CASE("debugprint goes on with a deep branch below") {
  Variable x = dscalar("x");
  for (int i = 0; i < 50; ++i) x = sin(x);
  const std::string text = debugprint(x);
  CHECK(count(text, "(see below)") == 2);
  CHECK(count(text, " sin ") == 50 + 2);
  CHECK(count(text, "input 'x'") == 1);
}

TEST_CASE("a function's dumps show its inputs, outputs, updates and kernels") {
  const Function train = training_step();
  train(array({1.F, 2.F}));
  const auto kernels = static_cast<std::size_t>(train.stats().kernels);
  REQUIRE(kernels > 0);

  const std::string text = debugprint(train);
  CHECK_THAT(text, StartsWith("function 'train' (FAST_RUN)\ninputs:\n  #0 input 'x' : float32[?]\noutput 0:\n"));
  CHECK_THAT(text, ContainsSubstring("\nupdate of #1 shared 'W', in place:\n"));
  CHECK(count(text, "\nkernel ") == kernels);

  const std::string dot = to_dot(train);
  CHECK(count(dot, "subgraph cluster_") == kernels);
  for (const char* label : {R"("x\ninput )", R"("W\nshared )", R"(output 0\n)", R"("W\nupdate in place")"}) {
    CHECK(count(dot, label) == 1);
  }
}

TEST_CASE("the full picture also has every intermediate variable") {
  const Variable y = exp(cast(ivector("i"), DType::Float32) > 0);
  CHECK_THAT(to_dot(y), !ContainsSubstring("bool[?]"));
  CHECK_THAT(to_dot(y, {.compact = false}), ContainsSubstring("bool[?]"));
}

TEST_CASE("the compact picture leaves out extents, but not a shape that is used as a value") {
  const Variable x = dvector("x");
  const Variable length = shape(x, 0);
  const Variable stretched = broadcast_to(dscalar("y"), {length});
  CHECK(count(to_dot(stretched), "shape{") == 0);
  CHECK(count(to_dot(stretched), " -> ") == 2);
  CHECK(count(to_dot(stretched, {.compact = false}), "shape{") == 1);
  CHECK(count(to_dot(stretched / length), "shape{") == 1);
  CHECK(count(to_dot({stretched, length}), "shape{") == 1);
}

TEST_CASE("dumps tell a node's results apart") {
  const auto node = std::make_shared<Apply>(std::make_shared<TwoResults>(), Variables{dvector("x")}, Origin());
  const Variable difference = node->output(0) - node->output(1);
  CHECK(pp(difference) == "(both(x).0 - both(x).1)");
  CHECK_THAT(debugprint(difference), ContainsSubstring("#1.0 both") && ContainsSubstring("#1.1 both"));
  CHECK_THAT(to_dot(difference), ContainsSubstring("n1_0 -> n2") && ContainsSubstring("n1_1 -> n2"));
}

TEST_CASE("dumps are linear in the graph") {
  constexpr std::size_t steps = 20'000;
  const Variable x = dscalar(std::string(10'000, 'x'));
  Variable y = x;
  SECTION("a chain") {
    for (std::size_t i = 0; i < steps; ++i) y = sin(y) + x;
  }
  SECTION("a graph that unfolds exponentially") {
    for (std::size_t i = 0; i < steps; ++i) y = sin(y) + y;
  }
  for (const std::string& dump : {pp(y), debugprint(y), to_dot(y)}) {
    CHECK(count(dump, "sin") >= steps);
    CHECK(dump.size() < 600 * steps);
  }
}

TEST_CASE("a big constant is abbreviated") {
  const Variable big = constant(Tensor::ones({500, 784}));
  CHECK(pp(big) == "[1, 1, 1, ... 391997 more]");
  CHECK(debugprint(big) == "#0 constant [1, 1, 1, ... 391997 more] : float64[500, 784]\n");
  CHECK_THAT(to_dot(big), ContainsSubstring("[1, 1, 1, ... 391997 more]"));
}

TEST_CASE("an undefined variable cannot be printed") {
  CHECK_THROWS_AS(pp(Variable()), GraphError);
  CHECK_THROWS_AS(debugprint({dscalar(), Variable()}), GraphError);
  CHECK_THROWS_WITH(to_dot(Variable()), ContainsSubstring("to_dot: a variable is undefined"));
}

TEST_CASE_METHOD(InScratchFolder, "a name stays text") {
  struct Name {
    std::string given, printed, in_svg;
  };
  const Name name = GENERATE(values<Name>({
      {R"(a"]; b [label="c)", R"(a"]; b [label="c)", "a&quot;]; b [label=&quot;c"},
      {R"(\N\l\)", R"(\N\l\)", R"(\N\l\)"},
      {"<b>&lt;&#65;&</b>", "<b>&lt;&#65;&</b>", "&lt;b&gt;&amp;lt;&amp;#65;&amp;&lt;/b&gt;"},
      {"{0}|%s", "{0}|%s", "{0}|%s"},
      {"größe_θ_重み_𝛽", "größe_θ_重み_𝛽", "größe_θ_重み_𝛽"},
      {std::string("a\r\nb\0\x1b", 6), R"(a\r\nb\x00\x1b)", R"(a\r\nb\x00\x1b)"},
      {"\xe9t\xc0\xaf\xed\xa0\x80", R"(\xe9t\xc0\xaf\xed\xa0\x80)", R"(\xe9t\xc0\xaf\xed\xa0\x80)"},
      {"\uffff\xe2\x82", R"(\xef\xbf\xbf\xe2\x82)", R"(\xef\xbf\xbf\xe2\x82)"},
  }));
  const Variable x = dscalar(name.given);
  CHECK(pp(x) == name.printed);
  CHECK_THAT(debugprint(x), StartsWith("#0 input '" + name.printed + "' : "));
  draw(function({x}, exp(x), {.name = name.given, .mode = Mode::FastCompile}), "graph.svg");
  CHECK(count(read("graph.svg"), ">" + name.in_svg + "</text>") == 2);
}

TEST_CASE_METHOD(InScratchFolder, "draw writes the format that the extension names, under any file name") {
  draw(training_step(), "-o it's $HOME; *.Svg", {.compact = false});
  CHECK_THAT(read("-o it's $HOME; *.Svg"), ContainsSubstring("<svg") && ContainsSubstring(">kernel 0: "));

  std::ofstream("graph.PNG") << "old";
  fs::create_symlink("graph.PNG", "link.png");
  draw(exp(dscalar("x")), "link.png");
  CHECK_THAT(read("graph.PNG"), StartsWith("\x89PNG"));
  CHECK(file_count() == 3);
}

TEST_CASE_METHOD(InScratchFolder, "Graphviz lays out a function of many kernels") {
  const Variable x = fmatrix("x");
  const Shared w = shared(Tensor::ones({8, 8}, DType::Float32), "W");
  Variable h = x;
  for (int layer = 0; layer < 3; ++layer) h = softmax(dot(h - mean(x), w)) * h;
  const Variable cost = sum(h);
  const Function f =
      function({x}, grad(cost, x),
               {.updates = {{w, w - grad(cost, w)}}, .mode = Mode::FastRun, .disable_rewrites = {"unrolling"}});
  draw(f, "graph.svg", {.compact = GENERATE(true, false)});
  CHECK(count(read("graph.svg"), ">kernel ") > 10);
}

TEST_CASE_METHOD(InScratchFolder, "a failed draw says why and leaves the file whole") {
  const Variable y = exp(dscalar("x"));
  std::ofstream("graph.svg") << "old";
  const auto fails_with = [&](const fs::path& file, const std::string& reason) {
    CHECK_THROWS_AS(draw(y, file), IoError);
    CHECK_THROWS_WITH(draw(y, file), ContainsSubstring(reason));
  };

  SECTION("an unknown extension") {
    CHECK_THROWS_AS(draw(y, "graph.pdf"), ValueError);
    CHECK_THROWS_WITH(draw(y, "graph"), ContainsSubstring("must end in .svg or .png"));
  }
  SECTION("a missing folder") { fails_with("missing/graph.svg", "cannot write missing/graph.svg"); }
  SECTION("a folder in the file's place") {
    fs::create_directory("folder.svg");
    fails_with("folder.svg", "not a regular file");
    fs::remove("folder.svg");
  }
  SECTION("a read-only file") {
    fs::permissions("graph.svg", fs::perms::owner_read);
    if (geteuid() != 0) fails_with("graph.svg", "cannot write 'graph.svg'");  // The superuser may write anything.
  }
  SECTION("no Graphviz") {
    search_only_here();
    fails_with("graph.svg", "install Graphviz");
  }
  SECTION("a dot that fails half way") {
    std::ofstream("dot") << "#!/bin/sh\necho '<svg'\necho 'trouble in init_rank' >&2\nexit 3\n";
    fs::permissions("dot", fs::perms::owner_all);
    search_only_here();
    fails_with("graph.svg", "(exit status 3) trouble in init_rank");
    fs::remove("dot");
  }
  CHECK(read("graph.svg") == "old");
  CHECK(file_count() == 1);
}

}  // namespace
}  // namespace kroton
