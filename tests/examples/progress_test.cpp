#include "support/progress.h"

#include <pty.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

#include "support/catch.h"

namespace {

/// Writes a run of `steps`, whose losses are 1, 2, 3, ..., to one end of a channel, and reads it from the other.
std::string shown_through(std::array<int, 2> ends, int steps, int steps_taken) {
  std::FILE* const out = fdopen(ends[1], "w");
  REQUIRE(out != nullptr);
  {
    examples::Progress progress("run", steps, out);
    for (int step = 1; step <= steps_taken; ++step) progress.advance(step);
  }
  std::fclose(out);
  std::string text;
  for (char next = 0; read(ends[0], &next, 1) == 1;) text += next;
  close(ends[0]);
  return text;
}

std::string on_a_pipe(int steps) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  return shown_through(ends, steps, steps);
}

std::string on_a_terminal(unsigned short columns, int steps, int steps_taken) {
  std::array<int, 2> ends{};
  const winsize size{24, columns, 0, 0};
  REQUIRE(openpty(&ends[0], &ends[1], nullptr, nullptr, &size) == 0);
  return shown_through(ends, steps, steps_taken);
}

}  // namespace

TEST_CASE("Off a terminal there is a plain line for each tenth, with its mean loss") {
  const std::string text = on_a_pipe(20);
  CHECK(std::ranges::count(text, '\n') == 10);
  CHECK(text.find_first_of("\r\x1b") == std::string::npos);
  CHECK_THAT(text, StartsWith("run 2/20  "));
  CHECK_THAT(text, ContainsSubstring(" steps/s  loss 1.5000  "));
  CHECK_THAT(text, ContainsSubstring(" left\nrun 20/20  "));
  CHECK_THAT(text, ContainsSubstring("loss 19.5000  took "));
  CHECK(std::ranges::count(on_a_pipe(3), '\n') == 3);
}

TEST_CASE("On a terminal one line is redrawn, and ended even if the run is cut short") {
  const std::string text = on_a_terminal(120, 3, 3);
  CHECK_THAT(text, StartsWith("\rrun [" + std::string(10, '#') + std::string(20, ' ') + "] 1/3  "));
  CHECK_THAT(text, ContainsSubstring("\rrun [" + std::string(30, '#') + "] 3/3  "));
  CHECK(std::ranges::count(text, '\n') == 1);
  CHECK_THAT(on_a_terminal(120, 3, 1), EndsWith(" left\x1b[K\r\n"));
}

TEST_CASE("The line never reaches a narrow terminal's last column") {
  CHECK(on_a_terminal(12, 3, 1) == "\rrun [] 1/3 \x1b[K\r\n");
}
