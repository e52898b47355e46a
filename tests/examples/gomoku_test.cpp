// train_gomoku's records, positions and weight file.

#include <cstring>

#include "files.h"
#include "support/helpers.h"
#include "train_gomoku/network.h"
#include "train_gomoku/positions.h"

namespace gomoku {
namespace {

using kroton::testing::contents_of;

std::string record(const std::string& moves, const std::string& result = "2,Sample") {
  return "Piskvorky 20x20, 11:11, 0\n" + moves + "north\nsouth\n-1\n" + result + "\n";
}

std::string replaced(std::string text, char from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) text.replace(at, 1, to);
  return text;
}

TEST_CASE("A record reads the same however it was saved") {
  const std::string clean = record("1,1,0\n20,1,15\n3,2,1200\n");
  const std::string saved =
      GENERATE_REF(as<std::string>(), clean, replaced(clean, '\n', "\r\n"), replaced(clean, '\n', "\r"),
                   replaced(clean, '\n', " \t\n\n"), replaced(clean, ',', " , "), replaced(clean, 'x', "X"),
                   "\xEF\xBB\xBF" + clean, "\n" + clean, clean.substr(0, clean.size() - 1),
                   "Piskvorky 20x20\n1,1,0\n20,1,15\n3,2,1200\n\n2nd engine, fast\n-1\n2\n");
  CHECK(parse_record(saved) == Game{{0, 19, 22}, Colour::White});
}

TEST_CASE("A record may hold a pass, and end on an illegal move") {
  CHECK(parse_record(record("1,1,0\n-1,0,0\n2,1,0\n", "0")) == Game{{0, pass, 1}, Colour::None});
  CHECK(parse_record(record("1,1,0\n0,0,0\n", "1")) == Game{{0}, Colour::Black});
  CHECK(parse_record(record("1,1,0\n1,1,0\n", "1")) == Game{{0, 0}, Colour::Black});
}

TEST_CASE("Five in a row decide the winner, whatever the result line says") {
  const auto winner = [](const std::vector<std::string>& black) {
    std::string moves = black[0] + ",0\n";
    for (int i = 1; i < 5; ++i) moves += std::to_string(2 * i) + ",15,0\n" + black[i] + ",0\n";
    return parse_record(record(moves, "2")).winner;
  };
  CHECK(winner({"1,1", "2,1", "4,1", "5,1", "3,1"}) == Colour::Black);
  CHECK(winner({"20,16", "20,17", "20,18", "20,19", "20,20"}) == Colour::Black);
  CHECK(winner({"1,1", "2,2", "3,3", "4,4", "5,5"}) == Colour::Black);
  CHECK(winner({"1,5", "2,4", "3,3", "4,2", "5,1"}) == Colour::Black);
  CHECK(winner({"18,1", "19,1", "20,1", "1,2", "2,2"}) == Colour::White);
}

TEST_CASE("A broken record names its line and the cause") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"\n\n", "1: the file is empty"},
      {"1,1,0\n", "1: \"1,1,0\" is not a Piskvorky header"},
      {"\r\nPiskvorky 15x15, 11:11, 0\r\n", "2: \"Piskvorky 15x15, 11:11, 0\" is not for a board of 20x20"},
      {"Piskvorky 20x20\n1,1,0\n2,2,0\n", "3: the record ends before its -1"},
      {record("1,1,0\n\nhello\n2,2,0\n"), "4: \"hello\" is not a move"},
      {record("1,1,0\n2,2\n"), "3: \"2,2\" is not a move"},
      {record("1,1,0,7\n"), "2: \"1,1,0,7\" is not a move"},
      {record("99999999999999999999,1,0\n"), "is not a move"},
      {record("21,1,0\n2,2,0\n"), "2: \"21,1,0\" is off the board"},
      {record("1,1,0\n1,1,5\n2,2,0\n"), "3: \"1,1,5\" is on a stone"},
      {record("1,1,0\n", "3,Sample"), "6: \"3,Sample\" does not start with the winner"},
      {record("") + record(""), "6: \"Piskvorky 20x20, 11:11, 0\" follows the result"},
  }));
  CHECK_THROWS_WITH(parse_record(text), ContainsSubstring(message));
}

TEST_CASE("A position is five planes, from the mover's side") {
  const Game game{{0, 21, pass, 399, 45}, Colour::Black};
  const Batch batch(std::vector<Position>{{&game, 3}, {&game, 4}});
  const auto planes = batch.boards.reshape({2, plane_count, point_count}).to_nested<float, 3>();
  const auto stones = [](const std::vector<int>& points) {
    std::vector<float> plane(point_count);
    for (const int point : points) plane[point] = 1;
    return plane;
  };
  const std::vector<float> ones(point_count, 1);
  CHECK(planes[0] == std::vector{stones({21}), stones({0}), stones({}), ones, stones({})});
  CHECK(planes[1] == std::vector{stones({0}), stones({21, 399}), stones({399}), ones, ones});
  CHECK(batch.moves.to_vector<int>() == std::vector{399, 45});
  CHECK(batch.results.to_vector<int>() == std::vector{-1, 1});
}

TEST_CASE("Every tenth game is set aside, and every tenth of its positions is tested") {
  const std::vector<Game> games(12, Game{std::vector<int>(17)});
  const auto [training, test] = split(games);
  CHECK(training.size() == 70);
  CHECK((training.front().game == &games[1] && training.front().turn == 10));
  REQUIRE(test.size() == 2);
  CHECK((test[0].game == games.data() && test[0].turn == 10));
  CHECK((test[1].game == &games[10] && test[1].turn == 13));
}

TEST_CASE("The RESN file has its header, then each unit's six tensors, then the value head") {
  nn::Initializer init;
  const Network network(init);
  std::vector<float> expected;
  const auto expect = [&](std::initializer_list<kr::Shared> variables) {
    for (const kr::Shared& variable : variables) {
      const kr::Tensor distinct = init.uniform(variable.get_value().shape(), 1);
      variable.set_value(distinct);
      std::ranges::copy(distinct.data<float>(), std::back_inserter(expected));
    }
  };
  std::vector<Unit> units{network.stem};
  for (const Block& block : network.blocks) units.insert(units.end(), {block.first, block.second});
  units.insert(units.end(), {network.policy, network.value});
  for (const Unit& unit : units) {
    const nn::BatchNorm& norm = unit.norm;
    expect({unit.conv.weight, unit.conv.bias, norm.weight, norm.bias, norm.running_mean, norm.running_var});
  }
  expect({network.value_sum.weight, network.value_sum.bias});

  write_resn(network, "resn_test.bin");
  const std::string bytes = contents_of("resn_test.bin");
  REQUIRE(bytes.size() == 1'502'328);
  CHECK(bytes.substr(0, 12) == std::string("NSER\5\0\0\0\5\0\0\0", 12));
  CHECK(std::memcmp(bytes.data() + 12, expected.data(), bytes.size() - 12) == 0);
  CHECK_THROWS_WITH(write_resn(network, "missing/resn_test.bin"), "cannot write missing/resn_test.bin");

  // The new file cannot be made, and the old one stays whole.
  std::filesystem::create_directory("resn_test.bin.partial");
  CHECK_THROWS_WITH(write_resn(network, "resn_test.bin"), "cannot write resn_test.bin");
  std::filesystem::remove("resn_test.bin.partial");
  CHECK((contents_of("resn_test.bin") == bytes));
}

}  // namespace
}  // namespace gomoku
