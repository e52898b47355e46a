#include "support/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace examples {
namespace {

constexpr std::int64_t plain_lines = 10;
constexpr std::int64_t widest_bar = 30;
constexpr std::chrono::milliseconds redraw_interval{100};

double seconds(std::chrono::duration<double> time) { return time.count(); }

/// "1:05"
std::string minutes_and_seconds(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

std::int64_t columns_of(std::FILE* terminal) {
  winsize size{};
  return ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string label, std::int64_t steps, std::FILE* out)
    : label_(std::move(label)),
      steps_(std::max<std::int64_t>(steps, 1)),
      out_(out),
      is_terminal_(isatty(fileno(out)) != 0) {}

void Progress::advance(double loss) {
  const Clock::time_point now = Clock::now();
  if (++done_ == skipped_ + 1) first_step_ended_ = now;
  unshown_loss_ += loss;
  if (!is_due(now)) return;

  if (is_terminal_) {
    draw_bar(figures(now));
  } else {
    fmt::print(out_, "{} {}\n", label_, figures(now));
  }
  if (done_ >= steps_) end_line();
  std::fflush(out_);
  shown_ = now;
  done_when_shown_ = done_;
  unshown_loss_ = 0;
}

void Progress::end_line() {
  if (std::exchange(is_line_open_, false)) std::fputc('\n', out_);
}

bool Progress::is_due(Clock::time_point now) const {
  if (is_terminal_) return done_ == skipped_ + 1 || done_ == steps_ || now - shown_ >= redraw_interval;
  return done_ * plain_lines / steps_ != done_when_shown_ * plain_lines / steps_;
}

std::string Progress::figures(Clock::time_point now) const {
  // The first step compiles, so the rate leaves it out as soon as there is another.
  const auto later_steps = static_cast<double>(done_ - skipped_ - 1);
  const double pace = later_steps == 0 ? seconds(now - started_) : seconds(now - first_step_ended_) / later_steps;
  const double rate = 1 / pace;
  const std::string time = done_ < steps_ ? minutes_and_seconds(pace * static_cast<double>(steps_ - done_)) + " left"
                                          : "took " + minutes_and_seconds(seconds(now - started_));
  return fmt::format("{}/{}  {:.{}f} steps/s  loss {:.4f}  {}", done_, steps_, rate, rate < 100 ? 1 : 0,
                     unshown_loss_ / static_cast<double>(done_ - done_when_shown_), time);
}

void Progress::draw_bar(const std::string& figures) {
  // A line that reached the last column would wrap, and could not be redrawn.
  const std::int64_t room = columns_of(out_) - 1;
  const std::int64_t text_width = std::ssize(fmt::format("{} [] {}", label_, figures));
  const std::int64_t width = std::clamp<std::int64_t>(room - text_width, 0, widest_bar);
  const std::string filled(width * std::min(done_, steps_) / steps_, '#');
  const std::string line = fmt::format("{} [{:<{}}] {}", label_, filled, width, figures);
  fmt::print(out_, "\r{}\x1b[K", line.substr(0, room));
  is_line_open_ = true;
}

}  // namespace examples
