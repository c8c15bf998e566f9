// Runs Graphviz.
#pragma once

#include <string>

namespace benchdnn {

// The picture of a DOT text in a format such as "svg", drawn by the `dot` on the PATH.
std::string draw_with_graphviz(const std::string& text, const std::string& format);

}  // namespace benchdnn
