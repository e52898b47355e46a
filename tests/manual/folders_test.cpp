// The order of the folders, as the table in docs/architecture.md gives it.

#include <map>
#include <regex>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;

const fs::path root = KROTON_SOURCE_DIR;

/// The first group of each line that matches.
std::vector<std::string> matches_in(const fs::path& file, const std::regex& pattern) {
  std::vector<std::string> found;
  std::ifstream in(file);
  std::smatch match;
  for (std::string line; std::getline(in, line);) {
    if (std::regex_search(line, match, pattern, std::regex_constants::match_continuous)) found.push_back(match[1]);
  }
  return found;
}

/// Calls `check` with each file under a folder, and with each name that it includes.
void for_each_include(const std::string& folder, const std::function<void(fs::path, std::string)>& check) {
  const std::regex include(R"(#include ["<](.*)[">])");
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root / folder)) {
    if (!entry.is_regular_file()) continue;
    const fs::path file = entry.path().lexically_relative(root);
    for (const std::string& name : matches_in(entry.path(), include)) {
      INFO(file << " includes " << name);
      check(file, name);
    }
  }
}

/// For each folder of the table, the number of its row. Folders that share a row may include one another.
std::map<fs::path, int> layers_under(const std::string& top) {
  std::map<fs::path, int> layers;
  const std::regex name("`([\\w/]+)`");
  int row = 0;
  for (const std::string& cell :
       matches_in(root / "docs/architecture.md", std::regex("\\| (`" + top + "\\b[^|]*)\\|"))) {
    for (std::sregex_iterator match(cell.begin(), cell.end(), name); match != std::sregex_iterator(); ++match)
      layers.emplace(match->str(1), row);
    ++row;
  }
  return layers;
}

TEST_CASE("a folder includes only those above it, however deeply it is nested") {
  const std::string top = GENERATE("codegen", "src");
  const std::map<fs::path, int> layers = layers_under(top);
  for (const auto& [folder, row] : layers) CHECK(fs::is_directory(root / folder));
  for_each_include(top, [&](const fs::path& file, const std::string& name) {
    const fs::path included = top == "src" ? "src/" + name : name;
    REQUIRE(layers.contains(file.parent_path()));
    if (fs::exists(root / included)) CHECK(layers.at(included.parent_path()) <= layers.at(file.parent_path()));
  });
}

TEST_CASE("no folder has over 20 sources, and each source or its header opens by saying what it is for") {
  const auto opens_with_comment = [](const fs::path& file) {
    std::ifstream in(file);
    std::string line;
    while (std::getline(in, line) && (line.empty() || line == "#pragma once")) continue;
    return line.starts_with("// ");
  };
  std::map<fs::path, int> counts;
  for (const char* top : {"codegen", "include", "src", "tests"}) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root / top)) {
      const fs::path& file = entry.path();
      INFO(file);
      if (file.extension() == ".cpp") CHECK(++counts[file.parent_path()] <= 20);
      if (std::string_view(top) == "tests" || (file.extension() != ".cpp" && file.extension() != ".h")) continue;
      CHECK((opens_with_comment(file) || opens_with_comment(fs::path(file).replace_extension(".h"))));
    }
  }
}

TEST_CASE("codegen knows nothing of graphs") {
  const std::regex below_graphs("kroton/(dtype|errors).h");
  for_each_include("codegen", [&](const fs::path& /*file*/, const std::string& name) {
    CHECK_FALSE(fs::exists(root / "src" / name));
    if (name.starts_with("kroton/")) CHECK(std::regex_match(name, below_graphs));
  });
}

TEST_CASE("only codegen/llvm includes LLVM") {
  for (const char* folder : {"codegen", "include", "src"}) {
    for_each_include(folder, [](const fs::path& file, const std::string& name) {
      if (name.starts_with("llvm/") || name.starts_with("codegen/llvm/")) CHECK(file.parent_path() == "codegen/llvm");
    });
  }
}

TEST_CASE("public headers need only the standard library, but for those that are opt-in") {
  for_each_include("include", [](const fs::path& file, const std::string& name) {
    const bool is_standard = name.find_first_of("./") == std::string::npos;
    constexpr std::array opt_in{"ceres.h", "eigen.h", "eigen_sparse.h", "ipopt.h", "mpi.h"};
    if (std::ranges::count(opt_in, file.filename()) == 0) CHECK((is_standard || name.starts_with("kroton/")));
  });
}

}  // namespace
}  // namespace kroton::testing
