// Changes that keep an input's structure, so that most inputs get past the first checks.
#pragma once

#include <string>

#include "random/builder.hpp"

namespace kerf::fuzz {

using benchdnn::random::Dice;

// libFuzzer's own, which knows the values that the code compared.
std::string mutate_bytes(std::string text);
// Mostly a small one; else one at the edge of some range.
int64_t any_integer(Dice& dice);
// A few ops from one of the random graphs.
std::string new_graph(Dice& dice);
// The ids of its ops and tensors.
std::vector<std::string> ids_in(std::string_view graph);
// A kind of op, an attribute, one of its choices, a type, a pass or a word of the formats.
std::string any_word(Dice& dice);

// Of a graph, or of any other JSON.
std::string mutate_json(const std::string& input, Dice& dice);
std::string mutate_saved_model(const std::string& input, Dice& dice);
std::string mutate_driver_flags(const std::string& input, Dice& dice);
std::string mutate_api_calls(const std::string& input, Dice& dice);

}  // namespace kerf::fuzz
