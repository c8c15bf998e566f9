// benchdnn's batch files: flags, with comments and continued lines.
#pragma once

#include <string>
#include <vector>

namespace benchdnn {

struct BatchLine {
  int number = 0;  // at which it starts
  std::vector<std::string> words;
};

// The path is for messages.
std::vector<BatchLine> parse_batch(std::string_view text, const std::string& path);

}  // namespace benchdnn
