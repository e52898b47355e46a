// gomoku_engine's moves, protocol and weight file, with made-up policies in place of the network.

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>

#include "gomoku_engine/protocol.h"
#include "gomoku_engine/resn.h"
#include "support/catch.h"

namespace gomoku::engine {
namespace {

using Points = std::vector<int>;
using Answers = std::vector<std::string>;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

constexpr int at(int x, int y) { return board_size * y + x; }

/// Best first. The other points all have the score `rest`.
Policy preferring(const Points& favourites, float rest = 0) {
  Scores scores;
  scores.fill(rest);
  for (int i = 0; i < std::ssize(favourites); ++i) scores[favourites[i]] = static_cast<float>(point_count - i);
  return [scores](const Planes&) { return scores; };
}

Board board_of(const Points& own, const Points& opponent) {
  Board board;
  for (const int point : own) board.place(point, Side::Own);
  for (const int point : opponent) board.place(point, Side::Opponent);
  return board;
}

Answers answers(const std::string& commands, const Policy& policy = preferring({})) {
  std::istringstream in(commands);
  std::stringstream out;
  play(in, out, policy);
  Answers lines;
  for (std::string line; std::getline(out, line);) lines.push_back(line);
  return lines;
}

/// What the policy was shown last.
Planes planes_after(const std::string& commands) {
  Planes shown{};
  answers(commands, [&](const Planes& planes) {
    shown = planes;
    return Scores{};
  });
  return shown;
}

Planes planes_of(const Points& own, const Points& opponent, const Points& last_move, Colour mover) {
  Planes planes{};
  for (const int point : own) planes[point] = 1;
  for (const int point : opponent) planes[point_count + point] = 1;
  for (const int point : last_move) planes[2 * point_count + point] = 1;
  std::fill_n(&planes[3 * point_count], mover == Colour::Black ? 2 * point_count : point_count, 1);
  return planes;
}

/// A BOARD command with a stone on each of the first points.
std::string board_with(int stones) {
  std::ostringstream command;
  for (int i = 0; i < stones; ++i) command << i % board_size << ',' << i / board_size << ',' << 1 + i % 2 << '\n';
  return "BOARD\n" + command.str() + "DONE\n";
}

TEST_CASE("The engine plays the policy's best free point, and the first of equals") {
  const auto move = [](const Policy& policy) { return board_of({0}, {45}).choose_move(policy, Rule::FiveOrMore); };
  CHECK(move(preferring({45, 0, 399, 7})) == 399);
  CHECK(move(preferring({})) == 1);
  CHECK(move(preferring({}, -infinity)) == 1);
  CHECK(move(preferring({}, not_a_number)) == 1);
  CHECK(move(preferring({30}, not_a_number)) == 30);
}

TEST_CASE("The engine completes or blocks five in every direction") {
  // Each starts in a corner, so that the gap is the only point that completes it.
  const auto [start, step] = GENERATE(table<int, int>(
      {{at(19, 0), at(-1, 0)}, {at(0, 19), at(0, -1)}, {at(19, 19), at(-1, -1)}, {at(19, 0), at(-1, 1)}}));
  const int gap = start + step * GENERATE(1, 2, 3, 4);
  const Rule rule = GENERATE(Rule::FiveOrMore, Rule::ExactlyFive);
  Points four{start, start + step, start + 2 * step, start + 3 * step, start + 4 * step};
  std::erase(four, gap);
  CHECK(board_of(four, {}).choose_move(preferring({210}), rule) == gap);
  CHECK(board_of({}, four).choose_move(preferring({210}), rule) == gap);
}

TEST_CASE("A win comes before a block, and the policy chooses among blocks") {
  const Points open_four{101, 102, 103, 104};
  CHECK(board_of({380, 381, 382, 383}, open_four).choose_move(preferring({100}), Rule::FiveOrMore) == 384);
  CHECK(board_of({}, open_four).choose_move(preferring({7, 105, 100}), Rule::FiveOrMore) == 105);
  CHECK(board_of({}, open_four).choose_move(preferring({7, 100, 105}), Rule::FiveOrMore) == 100);
}

TEST_CASE("A line does not run over the edge into the next row") {
  const Points wrapped = GENERATE(Points{17, 18, 19, 20}, Points{18, 39, 60, 81}, Points{1, 20, 39, 58});
  CHECK(board_of(wrapped, {}).choose_move(preferring({210}), Rule::FiveOrMore) == 210);
}

TEST_CASE("Six in a row are neither a win nor a threat under INFO rule 1") {
  const std::string field = GENERATE(",1\n", ",2\n");
  std::string board = "BOARD\n";
  for (const char* point : {"0,9", "1,9", "2,9", "4,9", "5,9"}) board += point + field;
  board += "DONE\n";
  CHECK(answers("START 20\n" + board).back() == "3,9");
  CHECK(answers("INFO rule 1\nSTART 20\n" + board).back() == "0,0");
  CHECK(answers("START 20\nINFO rule 1\nINFO rule 0\n" + board).back() == "3,9");
}

TEST_CASE("The planes follow the game") {
  CHECK(planes_after("START 20\nBEGIN\n") == planes_of({}, {}, {}, Colour::Black));
  CHECK(planes_after("START 20\nTURN 3,1\n") == planes_of({}, {23}, {23}, Colour::White));
  CHECK(planes_after("START 20\nBEGIN\nTURN 3,1\nTURN 2,1\n") == planes_of({0, 1}, {22, 23}, {22}, Colour::Black));
  CHECK(planes_after("START 20\nBEGIN\nRESTART\nTURN 3,1\n") == planes_of({}, {23}, {23}, Colour::White));
  CHECK(planes_after("START 20\nTURN 3,1\nTAKEBACK 0,0\nTAKEBACK 3,1\nBEGIN\n") ==
        planes_of({}, {}, {}, Colour::Black));
}

TEST_CASE("BOARD replaces the position, in whatever order its rows come") {
  const auto planes = [](const std::string& rows) { return planes_after("START 20\nBEGIN\nBOARD\n" + rows + "DONE"); };
  CHECK(planes("") == planes_of({}, {}, {}, Colour::Black));
  CHECK(planes("5,0,1\n6,0,2\n") == planes_of({5}, {6}, {6}, Colour::Black));
  CHECK(planes("7,0,2\n6,0,2\n5,0,1\n") == planes_of({5}, {6, 7}, {6}, Colour::White));
  CHECK(planes("5,0,1\n") == planes_of({5}, {}, {}, Colour::Black));
}

TEST_CASE("Each command but INFO and END has one answer") {
  CHECK(answers("ABOUT\nINFO timeout_turn 0\nSTART 20\nINFO\nINFO folder C:\\a b\nBEGIN\nTURN 1,0\nTAKEBACK 2,0\n"
                "RESTART\nRECTSTART 20,20\nBOARD\n0,0,2\nDONE\nSWAP2BOARD\nEND\nABOUT\n",
                preferring({at(7, 3), at(2, 0)})) ==
        Answers{R"(name="Kroton")", "OK", "7,3", "2,0", "OK", "OK", "OK", "7,3", "UNKNOWN command \"SWAP2BOARD\""});
  CHECK(answers("START 20\nBOARD\n1,1,2\nEND\nDONE\n") == Answers{"OK"});
  CHECK(answers("START 20\nBOARD\n1,1,2\n") == Answers{"OK"});
  CHECK(answers("INFO folder " + std::string(5000, 'a') + "\nSTART 20\n") == Answers{"OK"});
  CHECK(answers("\x1b" + std::string(50, 'a')) == Answers{"UNKNOWN command \"?" + std::string(39, 'a') + "...\""});
}

TEST_CASE("Commands read the same however they are typed") {
  const std::string commands = GENERATE("START 20\r\nTURN 0,0\r\nBOARD\r\n0,0,1\r\n1,0,2\r\nDONE\r\nEND\r\n",
                                        "START 20\rTURN 0,0\rBOARD\r0,0,1\r1,0,2\rDONE",
                                        "\xEF\xBB\xBFstart 20\nTurn 00,0\nboard\n0,0,1\n1,0,2\ndone\nend\nbegin\n",
                                        "\n  START\t20 \n \t\nTURN  0 , 0\n BOARD \n\n 0, 0, 1\n1 ,0 ,2\t\n DONE \n");
  CHECK(answers(commands) == Answers{"OK", "1,0", "2,0"});
}

TEST_CASE("An answer is flushed before anything more is read") {
  struct Watcher : std::stringbuf {
    int sync() override {
      read_at_flush.push_back(in.tellg());
      return read_at_flush.size() < 2 ? 0 : -1;
    }
    std::istringstream in{"START 20\nBEGIN\nABOUT\n"};
    std::vector<std::streamoff> read_at_flush;
  } watcher;
  std::ostream out(&watcher);
  play(watcher.in, out, preferring({}));
  CHECK(watcher.read_at_flush == std::vector<std::streamoff>{9, 15});
  // The second flush failed.
  CHECK(watcher.in.tellg() == 15);
}

TEST_CASE("A bad command names the cause and changes nothing") {
  const auto [command, cause] = GENERATE(table<std::string, std::string>({
      {"START 15", "a board of 15x15 is not supported, only 20x20"},
      {"RECTSTART 20,30", "a board of 20x30 is not supported"},
      {"START", "expected a board size but got \"\""},
      {"RESTART 15", "expected nothing after RESTART but got \"15\""},
      {"BEGIN", "BEGIN needs an empty board"},
      {"TURN 20,0", "20,0 is off the board, which runs from 0 to 19"},
      {"TURN 0,-1", "0,-1 is off the board"},
      {"TURN 4294967297,1", "\"4294967297,1\" is out of range"},
      {"TURN 0,0", "0,0 already has a stone"},
      {"TURN 5,5", "5,5 already has a stone"},
      {"TURN 1 2", "expected x,y but got \"1 2\""},
      {"TURN 1,", "expected x,y"},
      {"TURN 1,2,3", "expected x,y"},
      {"TURN 1.5,2", "expected x,y"},
      {"TURN 1,1" + std::string(5000, ' ') + "0", "the line is longer than 1000 bytes"},
      {"TAKEBACK 9,9", "9,9 has no stone"},
      {"BOARD 1,1,1\nDONE", "expected nothing after BOARD"},
      {"BOARD\n1,1,1\n1,1,2\n2,2,2\nDONE", "BOARD row 2: 1,1 already has a stone"},
      {"BOARD\n1,1\nhello\nDONE", "BOARD row 1: expected x,y,field but got \"1,1\""},
      {"BOARD\n1,20,1\nDONE", "BOARD row 1: 1,20 is off the board"},
      {"BOARD\n1,1,0\nDONE", "BOARD row 1: field 0 is not 1 (own) or 2 (opponent)"},
      {"BOARD\n1,1,3\nDONE", "BOARD row 1: field 3 belongs to continuous games"},
      {"BOARD\n1,1,1" + std::string(5000, ' ') + "0\nDONE", "BOARD row 1: the line is longer"},
      {board_with(400), "the board is full"},
      {board_with(500), "BOARD row 401: 0,20 is off the board"},
      {"INFO rule 4\nTURN 1,1\nINFO rule 0", "rule 4 (renju) is not supported"},
      {"INFO rule 9\nBOARD\nDONE\nINFO rule 0", "rule 9 (caro) is not supported"},
      {"info RULE 2\nTURN 1,1\nINFO rule 0", "rule 2 (continuous) is not supported"},
      {"INFO rule 16\nTURN 1,1\nINFO rule 0", "rule 16 is not supported"},
      {"INFO rule renju\nTURN 1,1\nINFO rule 0", "expected a number for INFO rule but got \"renju\""},
  }));
  const std::string commands = "START 20\nTURN 5,5\n" + command + "\nTURN 6,5\n";
  const Answers lines = answers(commands);
  REQUIRE(lines.size() == 4);
  CHECK_THAT(lines[2], StartsWith("ERROR " + cause));
  CHECK(planes_after(commands) == planes_of({0}, {105, 106}, {106}, Colour::White));
}

TEST_CASE("There is no game before START") {
  const std::string command = GENERATE("BEGIN", "TURN 1,1", "BOARD\n1,1,2\nDONE", "RESTART", "TAKEBACK 1,1");
  CHECK(answers(command) == Answers{"ERROR there is no game: send START 20 first"});
}

TEST_CASE("The last point can be played, and a move that leaves none is refused") {
  CHECK(answers("START 20\n" + board_with(399) + "TAKEBACK 19,19\nTURN 19,19\nTAKEBACK 19,19\n") ==
        Answers{"OK", "19,19", "OK", "ERROR the board is full", "ERROR 19,19 has no stone"});
}

constexpr const char* weights_file = "engine_test.bin";
constexpr ResnShape shape{.planes = 5, .blocks = 2, .floats = 3};

std::string resn(const std::vector<float>& weights, char planes = 5, char blocks = 2) {
  return std::string{'N', 'S', 'E', 'R', planes, 0, 0, 0, blocks, 0, 0, 0} +
         std::string(reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float));
}

std::vector<float> read_bytes(const std::string& bytes, const ResnShape& expected = shape) {
  std::ofstream(weights_file, std::ios::binary) << bytes;
  return read_resn(weights_file, expected);
}

TEST_CASE("A RESN file gives the floats after its header") {
  CHECK(read_bytes(resn({1, -2.5, 0})) == std::vector<float>{1, -2.5, 0});
}

TEST_CASE("A file that is not the expected network is named with the cause") {
  const auto [bytes, cause] = GENERATE(table<std::string, std::string>({
      {"", "is truncated: 0 bytes do not hold a RESN header"},
      {resn({}).substr(0, 11), "is truncated: 11 bytes do not hold a RESN header"},
      {"Piskvorky 20x20", "is not a RESN file: the magic number is wrong"},
      {resn({1, 2, 3}, 4), "has 4 input planes, not 5"},
      {resn({1, 2, 3, 4}, 5, 10), "has 10 blocks, not 2"},
      {resn({1, 2}), "has 20 bytes, not 24: it is truncated, or its filters or board size differ"},
      {resn({1, 2, 3, 4}), "has 28 bytes, not 24: its filters or board size differ"},
      {resn({1, not_a_number, 3}), "weight 1 is not finite, but nan"},
      {resn({1, 2, -infinity}), "weight 2 is not finite, but -inf"},
  }));
  CHECK_THROWS_WITH(read_bytes(bytes), std::string(weights_file) + ": " + cause);
}

TEST_CASE("A RESN file is measured before memory is taken for it") {
  CHECK_THROWS_WITH(read_bytes(resn({1}), {5, 2, std::size_t{1} << 60}), ContainsSubstring("truncated"));
  CHECK_THROWS_WITH(read_resn("missing.bin", shape), "missing.bin: cannot open: No such file or directory");
  CHECK_THROWS_WITH(read_resn(".", shape), ".: is a folder, not a RESN file");
  CHECK_THROWS_WITH(read_resn("/dev/null", shape), "/dev/null: is not a regular file");
}

}  // namespace
}  // namespace gomoku::engine
