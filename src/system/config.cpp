// The global `Config`: its defaults, and the parser for `KROTON_FLAGS` and `set_flags`.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/config.h>
#include <kroton/errors.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <ranges>

#include "codegen/target.h"
#include "system/cpus.h"
#include "system/environment.h"

namespace kroton {
namespace {

constexpr int max_cache_megabytes = 1 << 20;

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return result;
}

template <class Value>
Value choose(std::string_view what, std::string_view text,
             const std::vector<std::pair<std::string_view, Value>>& choices) {
  std::vector<std::string> names;
  for (const auto& [name, value] : choices) {
    if (lower_case(name) == lower_case(text)) return value;
    names.emplace_back(name);
  }
  throw ValueError(fmt::format("unknown {} '{}'; the choices are {}", what, text, fmt::join(names, ", ")));
}

void set_float(Config& settings, std::string_view text) {
  settings.floatX = choose<DType>("floatX", text, {{"float32", DType::Float32}, {"float64", DType::Float64}});
}

void set_mode(Config& settings, std::string_view text) { settings.mode = parse_mode(text); }

int whole_number(std::string_view what, std::string_view text, int min_value, int max_value) {
  int number = -1;
  const char* const end = std::from_chars(text.begin(), text.end(), number).ptr;
  if (end != text.end() || number < min_value || number > max_value)
    throw ValueError(
        fmt::format("{} must be a whole number from {} to {}, not '{}'", what, min_value, max_value, text));
  return number;
}

void set_device(Config& settings, std::string_view text) {
  constexpr int max_gpu = 1023;
  const std::size_t colon = text.find(':');
  const bool has_number = colon != std::string_view::npos && lower_case(trim(text.substr(0, colon))) == "cuda";
  if (has_number) settings.gpu = whole_number("the N of cuda:N", trim(text.substr(colon + 1)), 0, max_gpu);
  settings.device =
      has_number ? Device::Cuda : choose<Device>("device", text, {{"cpu", Device::Cpu}, {"cuda", Device::Cuda}});
}

void set_threads(Config& settings, std::string_view text) {
  settings.threads = whole_number("threads", text, 1, max_threads);
}

void set_cache_size(Config& settings, std::string_view text) {
  settings.cache_megabytes = whole_number("cache_megabytes", text, 1, max_cache_megabytes);
}

void set_cpu(Config& settings, std::string_view text) {
  settings.cpu = lower_case(text);
  codegen::check_cpu_name(settings.cpu);
}

void set_vector_bits(Config& settings, std::string_view text) {
  settings.vector_bits = choose<int>("vector_bits", text, {{"0", 0}, {"128", 128}, {"256", 256}, {"512", 512}});
}

/// The names of rewrites are checked later, when a function is made, because a function may add rewrites of its own.
template <std::vector<std::string> Config::* Names>
void set_names(Config& settings, std::string_view text) {
  (settings.*Names).clear();
  for (const auto part : std::views::split(text, ':')) {
    const std::string_view name = trim({part.begin(), part.end()});
    if (!name.empty()) (settings.*Names).emplace_back(name);
  }
}

template <bool Config::* Switch>
void set_switch(Config& settings, std::string_view text) {
  settings.*Switch = choose<bool>("truth value", text, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

void set_flag(Config& settings, std::string_view flag) {
  const std::size_t equals = flag.find('=');
  const auto setter = choose<decltype(&set_mode)>("setting", trim(flag.substr(0, equals)),
                                                  {{"floatX", set_float},
                                                   {"device", set_device},
                                                   {"allow_tf32", set_switch<&Config::allow_tf32>},
                                                   {"mode", set_mode},
                                                   {"threads", set_threads},
                                                   {"cpu", set_cpu},
                                                   {"vector_bits", set_vector_bits},
                                                   {"disable_rewrites", set_names<&Config::disable_rewrites>},
                                                   {"trace_rewrites", set_names<&Config::trace_rewrites>},
                                                   {"nan_guard", set_switch<&Config::nan_guard>},
                                                   {"profile", set_switch<&Config::profile>},
                                                   {"cache", set_switch<&Config::cache>},
                                                   {"cache_megabytes", set_cache_size}});
  setter(settings, equals == std::string_view::npos ? "" : trim(flag.substr(equals + 1)));
}

std::string users_cache_dir() {
  if (std::string own = environment("KROTON_CACHE_DIR"); !own.empty()) return own;
  if (const std::string base = environment("XDG_CACHE_HOME"); base.starts_with('/')) return base + "/kroton";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/kroton";
}

Config from_environment() {
  Config settings;
  const char* const flags = std::getenv("KROTON_FLAGS");
  try {
    settings.set_flags(flags != nullptr ? flags : "");
  } catch (const ValueError& error) {
    throw ValueError(fmt::format("KROTON_FLAGS: {}", error.what()));
  }
  return settings;
}

}  // namespace

Mode parse_mode(std::string_view text) {
  return choose<Mode>("mode", text,
                      {{"FAST_RUN", Mode::FastRun},
                       {"FAST_COMPILE", Mode::FastCompile},
                       {"DebugMode", Mode::Debug},
                       {"Debug", Mode::Debug},
                       {"FastRun", Mode::FastRun},
                       {"FastCompile", Mode::FastCompile}});
}

std::string_view name_of(Mode mode) {
  constexpr std::array names{"FAST_RUN", "FAST_COMPILE", "DebugMode"};
  return names.at(static_cast<std::size_t>(mode));
}

Config::Config()
    : threads(usable_cpus()),
      warn([](std::string_view message) { fmt::print(stderr, "warning: {}\n", message); }),
      print([](std::string_view line) { fmt::print("{}\n", line); }),
      cache_dir(users_cache_dir()) {}

void Config::set_flags(std::string_view flags) {
  Config changed = *this;
  for (const auto flag : std::views::split(flags, ',')) {
    if (const std::string_view text = trim({flag.begin(), flag.end()}); !text.empty()) set_flag(changed, text);
  }
  *this = std::move(changed);
}

Config& config() {
  static Config& settings = *new Config(from_environment());
  return settings;
}

}  // namespace kroton
