// What the driver writes about a graph without running it.
#pragma once

#include <ostream>

#include "problem.hpp"

namespace benchdnn {

void print_passes(const Target& target, std::ostream& out);
// Each as a case of its own, into the problem's folder for them.
void write_partitions(const Case& graph, const Problem& problem);
// Rejects one whose ending names no format.
std::string checked_explanation_path(const std::string& path);
// To the problem's path for it. Without `compiled`, of the graph as it is cut.
void write_explanation(const Case& graph, const Executable* compiled, const Problem& problem,
                       std::ostream& out);
// To `out` if the path is "-". Rejects a graph in which a shape is still unknown.
void write_with_shapes(const Case& graph, const std::string& path, std::ostream& out);

}  // namespace benchdnn
