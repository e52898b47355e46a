#include "text.h"

#include <algorithm>

std::string Dice::word(int shortest, int longest) {
  std::string word(between(shortest, longest), ' ');
  for (char& letter : word) letter = static_cast<char>('a' + between(0, letter_count - 1));
  return word;
}

kroton::Tensor to_ids(const Words& words) {
  const std::size_t longest = std::ranges::max(words, {}, &std::string::size).size();
  std::vector rows(longest + 1, std::vector<std::int64_t>(words.size(), -1));
  for (std::size_t column = 0; column < words.size(); ++column) {
    const std::string& word = words[column];
    for (std::size_t time = 0; time < word.size(); ++time) rows[time][column] = id_of(word[time]);
    rows[word.size()][column] = end_mark;
  }
  return kroton::array(rows);
}

Words to_words(const kroton::Tensor& ids) {
  Words words(ids.shape()[1]);
  for (std::int64_t column = 0; column < std::ssize(words); ++column) {
    std::int64_t time = 0;
    for (; time < ids.shape()[0] && ids.at<int>({time, column}) != end_mark; ++time)
      words[column] += static_cast<char>('a' + ids.at<int>({time, column}));
    if (time == ids.shape()[0]) words[column] += "...";
  }
  return words;
}
