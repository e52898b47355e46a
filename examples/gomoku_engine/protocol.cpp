#include "gomoku_engine/protocol.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gomoku_engine/line.h"

namespace gomoku::engine {
namespace {

constexpr const char* about = R"(name="Kroton")";

std::string coordinates(int x, int y) { return std::to_string(x) + ',' + std::to_string(y); }
std::string coordinates(int point) { return coordinates(point % board_size, point / board_size); }

int point_at(int x, int y) {
  if (!is_on_board(y, x)) {
    throw Refusal(coordinates(x, y) + " is off the board, which runs from 0 to " + std::to_string(board_size - 1));
  }
  return board_size * y + x;
}

int parse_point(const Line& line) {
  const std::vector<int> xy = line.integers("x,y");
  return point_at(xy[0], xy[1]);
}

void place(Board& board, int point, Side side) {
  if (!board.is_free(point)) throw Refusal(coordinates(point) + " already has a stone");
  board.place(point, side);
}

Rule parse_rule(const Line& line) {
  enum Bit : std::uint8_t { ExactlyFive = 1, Continuous = 2, Renju = 4, Caro = 8 };
  const int bits = line.integers("a number for INFO rule")[0];
  if (bits == 0) return Rule::FiveOrMore;
  if (bits == ExactlyFive) return Rule::ExactlyFive;

  std::string rule = "rule " + std::to_string(bits);
  for (const auto& [bit, name] : {std::pair(Continuous, " (continuous)"), {Renju, " (renju)"}, {Caro, " (caro)"}}) {
    if (bits > 0 && (bits & bit) != 0) rule += name;
  }
  throw Refusal(rule + " is not supported, only 0 (five or more) and 1 (exactly five)");
}

Board parse_board(const std::vector<Line>& rows) {
  Board board;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    try {
      const std::vector<int> row = rows[i].integers("x,y,field");
      const int field = row[2];
      if (field == 3) throw Refusal("field 3 belongs to continuous games, which are not supported");
      if (field != 1 && field != 2) throw Refusal("field " + std::to_string(field) + " is not 1 (own) or 2 (opponent)");
      place(board, point_at(row[0], row[1]), field == 1 ? Side::Own : Side::Opponent);
    } catch (const Refusal& refusal) {
      throw Refusal("BOARD row " + std::to_string(i + 1) + ": " + refusal.what());
    }
  }
  return board;
}

/// A line and, after BOARD, the rows up to DONE. They are read before any is judged, so that BOARD has one answer.
struct Command {
  Line line;
  std::vector<Line> rows;
};

/// Nothing at END, even among a board's rows, or at the end of the input.
std::optional<Command> read_command(std::istream& in) {
  std::optional<Command> command;
  while (const std::optional<Line> line = Line::read(in)) {
    const std::string word = line->first_word();
    if (word == "END") break;
    if (!command) {
      command = Command{*line, {}};
      if (word != "BOARD") return command;
    } else if (word == "DONE") {
      return command;
    } else if (command->rows.size() <= point_count) {  // One row too many is enough to have the board refused.
      command->rows.push_back(*line);
    }
  }
  return std::nullopt;
}

class Brain {
 public:
  explicit Brain(const Policy& policy) : policy_(policy) {}

  /// No manager listens for an answer to INFO, so the rule is not judged until a move is wanted.
  void note(const Line& info) {
    if (info.first_word() == "RULE") rule_ = info.after_first_word();
  }

  std::string answer(const Command& command) {
    const Line& line = command.line;
    line.require_whole();
    const std::string word = line.first_word();
    const Line arguments = line.after_first_word();
    if (word == "START") {
      const int size = arguments.integers("a board size")[0];
      return start(size, size);
    }
    if (word == "RECTSTART") {
      const std::vector<int> sizes = arguments.integers("width,height");
      return start(sizes[0], sizes[1]);
    }
    if (word == "TURN") return turn(arguments);
    if (word == "TAKEBACK") return take_back(arguments);
    if (word == "ABOUT") return about;
    if (word == "BEGIN") return begin(line);
    if (word == "BOARD") return set_board(command);
    if (word == "RESTART") return restart(line);
    return "UNKNOWN command " + line.quoted();
  }

 private:
  std::string start(int width, int height) {
    // Piskvork tries 20 instead if the message holds that number.
    if (width != board_size || height != board_size) {
      const auto by = [](int x, int y) { return std::to_string(x) + 'x' + std::to_string(y); };
      throw Refusal("a board of " + by(width, height) + " is not supported, only " + by(board_size, board_size));
    }
    board_ = Board();
    return "OK";
  }

  std::string restart(const Line& line) {
    require_start();
    line.require_one_word();
    return start(board_size, board_size);
  }

  std::string begin(const Line& line) {
    require_start();
    line.require_one_word();
    if (!board_->is_empty()) throw Refusal("BEGIN needs an empty board: send RESTART first");
    return move_on(Board());
  }

  std::string turn(const Line& move) {
    require_start();
    Board board = *board_;
    place(board, parse_point(move), Side::Opponent);
    return move_on(std::move(board));
  }

  std::string set_board(const Command& command) {
    require_start();
    command.line.require_one_word();
    return move_on(parse_board(command.rows));
  }

  std::string take_back(const Line& move) {
    require_start();
    const int point = parse_point(move);
    if (board_->is_free(point)) throw Refusal(coordinates(point) + " has no stone");
    board_->remove(point);
    return "OK";
  }

  /// The board becomes the position only once nothing more can be refused.
  std::string move_on(Board board) {
    const Rule rule = rule_ ? parse_rule(*rule_) : Rule::FiveOrMore;
    if (board.is_full()) throw Refusal("the board is full");
    const int point = board.choose_move(policy_, rule);
    board.place(point, Side::Own);
    board_ = std::move(board);
    return coordinates(point);
  }

  void require_start() const {
    if (!board_) throw Refusal("there is no game: send START " + std::to_string(board_size) + " first");
  }

  const Policy& policy_;
  std::optional<Board> board_;
  /// It outlasts START, since a manager may send it first.
  std::optional<Line> rule_;
};

}  // namespace

void play(std::istream& in, std::ostream& out, const Policy& policy) {
  Brain brain(policy);
  while (const std::optional<Command> command = read_command(in)) {
    if (command->line.first_word() == "INFO") {
      brain.note(command->line.after_first_word());
      continue;
    }
    try {
      out << brain.answer(*command);
    } catch (const Refusal& refusal) {
      out << "ERROR " << refusal.what();
    }
    if (!(out << '\n' << std::flush)) return;
  }
}

}  // namespace gomoku::engine
