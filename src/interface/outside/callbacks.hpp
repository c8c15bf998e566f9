// What all calls to code from outside have in common.
#pragma once

#include <kerf/backend.h>

#include <span>
#include <string>
#include <vector>

#include "interface/boundary.hpp"
#include "interface/op_list.hpp"
#include "ops/subgraph.hpp"

namespace kerf::impl {

// Throws unless the status is a success.
void check_answer(kerf_status status, const char* message);

// Calls `function` with the arguments and a place for its message.
template <class Function, class... Arguments>
void call_outside(Function function, Arguments... arguments) {
  const char* message = nullptr;
  const kerf_status status = function(arguments..., &message);
  check_answer(status, message);
}

// The structs behind an array of pointers.
template <class Item>
std::vector<Item> read_list(const Item* const* items, size_t count, const char* name) {
  require_array(static_cast<const void*>(items), count, name);
  std::vector<Item> result;
  for (size_t i = 0; i < count; ++i) {
    const std::string place = concat(name, "[", i, "]");
    result.push_back(read_options(&required(items[i], place.c_str()), place.c_str()));
  }
  return result;
}

inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }
// It is not empty, and of ASCII letters, digits, '_', '-' and '.'.
std::string read_name(const char* name, const char* field);
// Whether a set of KERF_ENGINE_BIT has the kind.
bool serves(uint32_t engine_kinds, kerf_engine_kind kind);

// A kerf_subgraph with all that it points to.
class ShownSubgraph {
 public:
  ShownSubgraph(Subgraph subgraph, const kerf_target& target, std::string pattern = "");

  const kerf_subgraph* get() const { return &shown_; }

 private:
  kerf_op_list ops_;
  std::vector<kerf_logical_tensor> inputs_;
  std::vector<kerf_logical_tensor> outputs_;
  kerf_target target_;
  std::string pattern_;
  kerf_subgraph shown_;
};

// The ops in the given order, with these inputs and the first op's outputs.
Subgraph subgraph_of(const Graph& graph, std::span<const OpIndex> ops,
                     std::span<const TensorIndex> inputs);

}  // namespace kerf::impl
