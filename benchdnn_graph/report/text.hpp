// Numbers, lists and tables for people to read.
#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace benchdnn {

// With three significant digits, and no exponent.
std::string rounded(double value);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
// A message quotes names, which must neither steer a terminal nor pass for a line of the driver's.
std::string indented(std::string_view message);

using Row = std::vector<std::string>;

// The first row has the headings, and `alignment` an l or an r for each. An empty cell shows as a
// dash, and a column of empty cells is left out.
void print_table(std::ostream& out, const std::vector<Row>& rows, std::string_view alignment,
                 std::string_view indent = "");

}  // namespace benchdnn
