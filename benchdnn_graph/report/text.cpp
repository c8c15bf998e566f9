#include "report/text.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iomanip>

#include "case/failure.hpp"

namespace benchdnn {

std::string rounded(double value) {
  const double magnitude = value > 0 ? std::floor(std::log10(value)) : 0;
  return concat(std::fixed, std::setprecision(static_cast<int>(std::max(2 - magnitude, 0.0))),
                value);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string indented(std::string_view message) {
  std::string text;
  for (const char c : message) {
    const bool is_control = std::iscntrl(static_cast<unsigned char>(c)) != 0;
    text += c == '\n' ? "\n    " : std::string(1, is_control ? '?' : c);
  }
  return text;
}

void print_table(std::ostream& out, const std::vector<Row>& rows, std::string_view alignment,
                 std::string_view indent) {
  const Row& headings = rows.front();
  std::vector<size_t> widths(headings.size());
  for (auto row = rows.begin() + 1; row != rows.end(); ++row) {
    for (size_t i = 0; i < row->size(); ++i) {
      const size_t size = (*row)[i].size();
      if (size > 0) widths[i] = std::max({widths[i], size, headings[i].size()});
    }
  }
  for (const Row& row : rows) {
    Row cells;
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      std::string& cell = cells.emplace_back(row[i].empty() ? "-" : row[i]);
      cell.insert(alignment[i] == 'r' ? 0 : cell.size(), widths[i] - cell.size(), ' ');
    }
    const std::string line = join(cells, "  ");
    out << indent << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

}  // namespace benchdnn
