// What the pages quote, and where they point.

#include <regex>

#include "manual/sample.h"

namespace fs = std::filesystem;

namespace {

const fs::path root = KROTON_SOURCE_DIR;

std::string without_spaces(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isspace(c); });
  return text;
}

std::string all_text_in(const std::string& folder) {
  std::string text;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root / folder)) {
    if (entry.is_regular_file()) text += kr::testing::bytes_in(entry);
  }
  return text;
}

/// The blocks of a page that are marked with this language.
std::vector<std::string> blocks_of(const std::string& name, const std::string& language) {
  const std::string text = page(name), opening = "```" + language + "\n";
  std::vector<std::string> blocks;
  for (std::size_t at = 0; (at = text.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    blocks.push_back(text.substr(at, text.find("```", at) - at));
  }
  REQUIRE_FALSE(blocks.empty());
  return blocks;
}

/// Each line but those that stand for a gap.
void check_quotes(const std::string& block, const std::string& original) {
  INFO(original);
  std::istringstream lines(block);
  for (std::string line; std::getline(lines, line);) {
    INFO(line);
    if (without_spaces(line) != "...") CHECK(without_spaces(original).find(without_spaces(line)) != std::string::npos);
  }
}

TEST_CASE("each sample is in a test") {
  const std::string tests = all_text_in("tests/manual") + all_text_in("tests/mpi") + all_text_in("tests/solvers");
  REQUIRE_FALSE(fs::is_empty(KROTON_SAMPLES));
  for (const fs::directory_entry& sample : fs::directory_iterator(KROTON_SAMPLES)) {
    INFO(sample.path().filename());
    CHECK(tests.find("#include \"" + sample.path().filename().string()) != std::string::npos);
  }
}

TEST_CASE("the contributors' guide quotes the source") {
  const std::string source =
      without_spaces(all_text_in("include/kroton") + all_text_in("src/ops") + all_text_in("src/rewrite"));
  for (const std::string& block : blocks_of("CONTRIBUTING.md", "cpp")) {
    INFO(block);
    CHECK(source.find(without_spaces(block)) != std::string::npos);
  }
}

/// Each listing of the page must be in the text as it stands, apart from its gaps and its spaces.
void check_listings(const std::string& name, const std::string& text) {
  INFO(text);
  const std::string all = without_spaces(text);
  for (const std::string& block : blocks_of(name, "text")) {
    const std::regex gap(R"(\n *\.\.\.\n)");
    std::size_t at = 0;
    for (std::sregex_token_iterator piece(block.begin(), block.end(), gap, -1), end; piece != end; ++piece) {
      INFO(piece->str());
      at = all.find(without_spaces(*piece), at);
      REQUIRE(at != std::string::npos);
    }
  }
}

struct TracedSample : Sample {
  TracedSample() {
    kr::config().print = [this](std::string_view line) { trace.append(line).append("\n"); };
  }

  std::string trace;
};

TEST_CASE_METHOD(TracedSample, "the page on scalars shows what its sample prints") {
#include "ir-scalars-1.inc"
  check_listings("docs/ir-scalars.md", trace);
}

TEST_CASE_METHOD(TracedSample, "the page on stages shows what its samples print") {
  {
#include "ir-stages-1.inc"
  }
#include "ir-stages-2.inc"
  check_listings("docs/ir-stages.md", trace);
}

TEST_CASE_METHOD(TracedSample, "the page on programs shows what its sample prints") {
#include "ir-programs-1.inc"
  check_listings("docs/ir-programs.md", trace);
}

TEST_CASE_METHOD(TracedSample, "the architecture page shows what sum(exp(x)) becomes") {
#include "architecture-1.inc"
  check_listings("docs/architecture.md", kr::debugprint(f) + trace);
  // LLVM's versions choose other names and registers, so only the operations are compared.
  const auto operations = [](const std::string& code) {
    return std::regex_replace(code, std::regex(R"(%[\w.]+|\.L\w+|\d+\()"), "");
  };
  check_quotes(operations(blocks_of("docs/architecture.md", "llvm").front()), operations(f.llvm_ir()));
  const std::string mnemonics =
      std::regex_replace(blocks_of("docs/architecture.md", "asm").front(), std::regex(" .*"), "");
  check_quotes(mnemonics, f.assembly());
}

TEST_CASE("each link leads to a file, and to one of its headings") {
  std::vector<fs::path> pages{"README.md", "CONTRIBUTING.md", "CHANGELOG.md"};
  for (const fs::directory_entry& entry : fs::directory_iterator(root / "docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path().lexically_relative(root));
  }
  const std::regex link(R"(\]\(([\w./-]*)(#[\w-]+)?\))");
  for (const fs::path& name : pages) {
    const std::string text = page(name);
    for (std::sregex_iterator match(text.begin(), text.end(), link); match != std::sregex_iterator(); ++match) {
      // A lambda in a sample looks like a link.
      if (match->str().find_first_of("./#") == std::string::npos) continue;
      INFO(name << " has " << match->str());
      const fs::path target = match->length(1) == 0 ? name : name.parent_path() / match->str(1);
      REQUIRE(fs::exists(root / target));
      if (!(*match)[2].matched) continue;
      std::string anchors;
      for (const unsigned char c : page(target)) {
        if (std::isalnum(c) || std::strchr(" #_-\n", c)) anchors += c == ' ' ? '-' : static_cast<char>(std::tolower(c));
      }
      CHECK(anchors.find("#-" + match->str(2).substr(1) + "\n") != std::string::npos);
    }
  }
}

}  // namespace

std::string page(const std::string& name) { return kr::testing::bytes_in(root / name); }
