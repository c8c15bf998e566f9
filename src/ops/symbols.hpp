// Symbolic sizes in the tensors and attributes of ops.
#pragma once

#include <span>
#include <vector>

#include "ir/symbol.hpp"
#include "ops/subgraph.hpp"

namespace kerf::impl {

// Where an attribute can hold sizes. Empty for one of another type.
std::span<const int64_t> integers_of(const AttrValue& value);
bool has_symbolic_attributes(const OpSpec& op);
bool has_symbols(const Subgraph& subgraph);
// Adds the op's symbols to a list that is sorted by name.
void collect_symbols(const Op& op, std::vector<Symbol>& symbols);

// For the checks that need no sizes: a copy with 1 for each symbolic size in an attribute. Throws
// if one is in an attribute that is no size.
Op with_sample_sizes(Op op);
// The rank that the outputs of an op with symbolic attributes have whatever the values, and the
// dims that do not depend on them. The inputs' ranks are known.
Dims outline_of_outputs(const OpSpec& op, std::span<const LogicalTensor* const> inputs);

// These replace each symbolic size by its value. One without a value becomes an unknown dim in a
// tensor, and is an error in an attribute.
void substitute(LogicalTensor& tensor, const SymbolValues& values);
void substitute(Subgraph& subgraph, const SymbolValues& values);

// The symbolic dims that a plan meets, each beside the number that it turns out to be.
class SymbolChecks {
 public:
  explicit SymbolChecks(SymbolValues& values) : values_(values) {}

  // Learns from the pair at once, and throws as SymbolValues::bind does.
  void add(const LogicalTensor& declared, const LogicalTensor& actual);
  // Adds each tensor that the ops produce. `ports` has the inputs, which are complete, and what is
  // known of any outputs.
  void add_produced(std::span<const Op> ops, std::span<const LogicalTensor> ports);
  // Checks the formulas whose symbols were learnt later. Throws if one still lacks a value.
  void finish();

 private:
  SymbolValues& values_;
  std::vector<LogicalTensor> declared_;
  std::vector<LogicalTensor> actual_;
};

}  // namespace kerf::impl
