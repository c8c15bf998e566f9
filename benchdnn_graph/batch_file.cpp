#include "batch_file.hpp"

#include "case/failure.hpp"

namespace benchdnn {
namespace {

// A line ends in LF, CRLF or CR.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  return line;
}

// Up to a comment. Quotes keep blanks, as in the lines that reproduce a case.
std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (const char c : line) {
    if (quote == 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    if (!in_word && c == '#') break;
    if (!in_word) words.emplace_back();
    in_word = true;
    if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) reject("a quote is not closed");
  return words;
}

}  // namespace

std::vector<BatchLine> parse_batch(std::string_view text, const std::string& path) {
  std::vector<BatchLine> batch;
  bool continues = false;
  int number = 0;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    ++number;
    if (line.empty()) continue;
    const auto words = within(concat(path, ':', number), [&] { return words_of(line); });
    if (!continues && !words.empty()) batch.push_back({number, {}});
    for (std::string word : words) {
      // A backslash glues what follows to the word before it, unless a new flag follows.
      std::vector<std::string>& sofar = batch.back().words;
      const bool glued = continues && !sofar.empty() && !word.starts_with("--");
      continues = word.ends_with('\\');
      if (continues) word.pop_back();
      if (glued) {
        sofar.back() += word;
      } else if (!word.empty()) {
        sofar.push_back(std::move(word));
      }
    }
  }
  return batch;
}

}  // namespace benchdnn
