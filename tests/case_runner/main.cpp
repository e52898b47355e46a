// kroton-cases: runs conformance cases through the public API.

#include <fmt/format.h>
#include <kroton/config.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>

#include "case.h"
#include "cuda/stand_in/stand_in.h"
#include "files.h"
#include "lower/lower.h"
#include "run.h"

namespace kroton::cases {
namespace {

struct Settings {
  std::vector<std::string> paths;
  std::vector<Mode> modes{Mode::FastRun, Mode::FastCompile, Mode::Debug};
  RunOptions options;
  std::string only;
  bool verbose = false;
};

struct Tally {
  int passed = 0;
  int failed = 0;
};

/// Flushed at once, so that the log of a run that is killed shows how far it came.
void report(std::string_view label, std::string_view subject, std::string_view detail) {
  fmt::print("{} {}: {}\n", label, subject, detail);
  std::fflush(stdout);
}

bool passes_in_every_mode(const Case& test, std::string_view subject, const Settings& settings) {
  bool passes = true;
  for (const Mode mode : settings.modes) {
    if (settings.verbose) report("RUN", subject, name_of(mode));
    try {
      RunOptions options = settings.options;
      options.mode = mode;
      run_case(test, options);
    } catch (const std::exception& error) {
      report("FAIL", fmt::format("{} in {}", subject, name_of(mode)), error.what());
      passes = false;
    }
  }
  return passes;
}

void run_line(const Line& line, const Settings& settings, Tally& tally) {
  std::string subject = line.place;
  try {
    const Json json = Json::parse(line.text);
    const auto name = json.at("name").get<std::string>();
    if (name.find(settings.only) == std::string::npos) return;
    subject = fmt::format("{} ({})", name, line.place);
    ++(passes_in_every_mode(read_case(json), subject, settings) ? tally.passed : tally.failed);
  } catch (const std::exception& error) {
    report("FAIL", subject, fmt::format("not a valid case: {}", error.what()));
    ++tally.failed;
  }
}

int run_all(const Settings& settings) {
  config();  // A mistake in KROTON_FLAGS is a ValueError, which must not pass for one that a case expects.
  Tally tally;
  for (const std::string& path : settings.paths) {
    for (const Line& line : read_lines(path)) run_line(line, settings, tally);
  }
  if (tally.passed + tally.failed == 0) throw Failure(fmt::format("no case's name contains \"{}\"", settings.only));
  fmt::print("{} passed, {} failed\n", tally.passed, tally.failed);
  return tally.failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace kroton::cases

int main(int argc, char** argv) try {
  kroton::cases::Settings settings;
  CLI::App app("Runs conformance cases. A case passes if it does in every mode.", "kroton-cases");
  app.add_option("PATH", settings.paths, "A .jsonl file, or a folder of them")->required()->check(CLI::ExistingPath);
  app.add_option_function<std::string>(
      "--mode", [&](const std::string& mode) { settings.modes = {kroton::parse_mode(mode)}; },
      "FAST_RUN, FAST_COMPILE or Debug; all three by default");
  app.add_flag("--free-extents", settings.options.free_extents, "Leave free every extent of an input");
  using kroton::cases::Via;
  app.add_option("--via", settings.options.via, "saved: save, load and call. object: export, link and call")
      ->transform(CLI::CheckedTransformer(std::map<std::string, Via>{
                                              {"direct", Via::Direct}, {"saved", Via::Saved}, {"object", Via::Object}})
                      .description(""))
      ->type_name("ROUTE");
  app.add_option("--keep", settings.options.keep, "A folder in which to keep each saved function")
      ->check(CLI::ExistingDirectory);
  app.add_option("--target", settings.options.target, "What to export for; any but the host runs under QEMU")
      ->check(CLI::IsMember({"host", "x86-64", "aarch64", "cortex-m4", "cortex-m4-soft"}));
  app.add_flag("--supplied", settings.options.supplied, "Give an export its shared variables at run time");
  bool uses_stand_in = false;
  kroton::testing::StandInOptions stand_in;
  CLI::Option* const flag =
      app.add_flag("--stand-in", uses_stand_in, "Run with device=cuda, on the stand-in for a GPU");
  app.add_option("--ptx", stand_in.ptx_folder, "A folder for each function's PTX")
      ->check(CLI::ExistingDirectory)
      ->needs(flag);
  app.add_option("--only", settings.only, "Run only the cases whose names contain this text");
  app.add_flag("-v,--verbose", settings.verbose, "Name each case before it runs");
  CLI11_PARSE(app, argc, argv);
  kroton::verifies_every_variant = true;
  if (uses_stand_in) {
    kroton::testing::use_stand_in(stand_in);
    kroton::config().device = kroton::Device::Cuda;
  }
  // An export is the same in every mode.
  if (settings.options.via == Via::Object) settings.modes.resize(1);
  return kroton::cases::run_all(settings);
} catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-cases: %s\n", error.what());
  return 1;
}
