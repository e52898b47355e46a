#include "train_gomoku/records.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <fstream>
#include <optional>
#include <span>
#include <sstream>

namespace gomoku {
namespace {

namespace fs = std::filesystem;

struct Line {
  int number;
  std::string_view text;

  [[noreturn]] void reject(std::string_view cause) const {
    throw BrokenRecord(number, fmt::format("{:?} {}", text.substr(0, 40), cause));
  }
};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

/// In lower case, without blanks.
std::string folded(std::string_view text) {
  std::string letters;
  for (const unsigned char letter : text) {
    if (std::isblank(letter) == 0) letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

/// Those that are not blank, whether they end in LF, CRLF or CR.
std::vector<Line> lines_of(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  std::vector<Line> lines;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (!trimmed(line).empty()) lines.push_back({number, trimmed(line)});
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  }
  return lines;
}

/// Takes the text up to the next comma off the front of `rest`.
std::string_view take_field(std::string_view& rest) {
  const std::string_view field = rest.substr(0, rest.find(','));
  rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  return trimmed(field);
}

std::optional<std::int64_t> take_integer(std::string_view& rest) {
  const std::string_view field = take_field(rest);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(field.begin(), field.end(), value);
  return error == std::errc() && end == field.end() ? std::optional(value) : std::nullopt;
}

void check_header(const Line& line) {
  std::string_view rest = line.text;
  const std::string title = folded(take_field(rest));
  if (!title.starts_with("piskvorky")) line.reject("is not a Piskvorky header in ASCII or UTF-8");
  if (title != fmt::format("piskvorky{0}x{0}", board_size)) {
    line.reject(fmt::format("is not for a board of {0}x{0}", board_size));
  }
}

/// A move that has been damaged must not be taken for a name.
bool is_name(const Line& line) {
  const std::size_t after_number = line.text.find_first_not_of("0123456789- \t");
  return after_number != std::string_view::npos && line.text[after_number] != ',' && line.text[after_number] != ';';
}

/// Nothing if it is off the board.
std::optional<int> parse_move(const Line& line) {
  std::string_view rest = line.text;
  const auto x = take_integer(rest), y = take_integer(rest), milliseconds = take_integer(rest);
  if (!x || !y || !milliseconds || !rest.empty()) line.reject("is not a move: x,y,milliseconds");
  if (*x == -1 && *y == 0) return pass;
  if (std::min(*x, *y) < 1 || std::max(*x, *y) > board_size) return std::nullopt;
  return static_cast<int>(board_size * (*y - 1) + *x - 1);
}

Colour parse_result(const Line& line) {
  std::string_view rest = line.text;
  const std::int64_t winner = take_integer(rest).value_or(-1);
  if (winner < 0 || winner > 2) line.reject("does not start with the winner: 0, 1 or 2");
  return static_cast<Colour>(winner);
}

/// The last move may be an illegal one, which lost the game. If it is off the board it is dropped.
Game replay(std::span<const Line> moves, Colour recorded_winner) {
  Game game{.moves = {}, .winner = recorded_winner};
  Grid board{};
  for (const Line& line : moves) {
    const bool is_last = &line == &moves.back();
    const std::optional<int> point = parse_move(line);
    if (!point && is_last) break;
    if (!point) line.reject("is off the board");
    const Colour mover = Game::mover(game.moves.size());
    game.moves.push_back(*point);
    if (*point == pass) continue;

    if (board[*point] == Colour::None) {
      board[*point] = mover;
      // The board outranks the result line, which in a tournament's records often names the other colour.
      if (is_last && wins(board, *point, mover, Rule::FiveOrMore)) game.winner = mover;
    } else if (!is_last) {
      line.reject("is on a stone");
    }
  }
  return game;
}

std::vector<fs::path> records_under(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (folded(entry.path().extension().string()) == ".psq" && entry.is_regular_file()) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

BrokenRecord::BrokenRecord(int line, std::string_view cause) : runtime_error(fmt::format("{}: {}", line, cause)) {}

// A header, the moves, two names that may be blank, -1, and the result.
Game parse_record(std::string_view text) {
  const std::vector<Line> lines = lines_of(text);
  if (lines.empty()) throw BrokenRecord(1, "the file is empty");
  check_header(lines.front());

  const auto marker = std::ranges::find(lines, "-1", &Line::text);
  if (lines.end() - marker < 2) throw BrokenRecord(lines.back().number, "the record ends before its -1 and its result");
  if (lines.end() - marker > 2) marker[2].reject("follows the result");

  std::span<const Line> moves(lines.begin() + 1, marker);
  for (int name = 0; name < 2 && !moves.empty() && is_name(moves.back()); ++name) moves = moves.first(moves.size() - 1);
  return replay(moves, parse_result(marker[1]));
}

std::vector<Game> read_games(const fs::path& folder, std::ostream& complaints) {
  std::vector<Game> games;
  for (const fs::path& file : records_under(folder)) {
    try {
      const std::ifstream in(file, std::ios::binary);
      if (!in) throw BrokenRecord(1, "the file cannot be read");
      games.push_back(parse_record((std::ostringstream() << in.rdbuf()).str()));
    } catch (const BrokenRecord& broken) {
      complaints << file.string() << ':' << broken.what() << "; skipped\n";
    }
  }
  return games;
}

}  // namespace gomoku
