// The patterns of back ends from outside. Unlike Kerf's own, they name op kinds, and decide which
// back end gets the ops.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"
#include "patterns/refusal.hpp"

namespace kerf::impl {

struct Claim;
struct Offer;

struct Match {
  const Claim* claim = nullptr;
  int offer = 0;
  std::vector<OpIndex> ops;         // one for each kind in the text; the first gives the results
  std::vector<TensorIndex> inputs;  // one for each variable
};

struct Claim {
  // An op, or else a variable.
  struct Term {
    std::vector<std::string> kinds;
    std::vector<int> operands;  // later terms
    int variable = -1;
  };

  std::string name;
  std::vector<Term> terms;  // in the order of the text
  // Why it does not take the match, or "" if it does. Optional.
  std::function<std::string(const Graph& graph, const Match& match)> declines;
};

// Reads a text such as "ReLU|GELU(MatMul(x, w))". Throws KERF_INVALID_ARGUMENT.
std::vector<Claim::Term> parse_claim(std::string_view text);

// The match that ends at `last`, whether or not it is then declined. Only that op is read from
// outside, and no other reads what an Assign overwrites, so contracting a match makes no cycle.
std::optional<Match> match_claim(const Graph& graph, const Claim& claim, OpIndex last);

// The matches in a graph. An op is in at most one, and in none if an earlier offer takes it.
class Claims {
 public:
  // Ops that have the structure of a claim, but are no match.
  struct NearMiss {
    int offer = 0;
    kerf_rule rule = KERF_RULE_DECLINED;
    std::string text;
  };

  // With `singly`, only those of one op.
  Claims(const Graph& graph, std::span<const Offer* const> offers, bool singly);

  const Match* match_with(OpIndex op) const {
    const auto found = match_of_.find(op);
    return found != match_of_.end() ? &matches_[found->second] : nullptr;
  }
  // Of the first match with this op that was declined, or "".
  std::string why_declined(OpIndex op) const;
  auto near_misses_of(OpIndex op) const { return near_misses_.equal_range(op); }

 private:
  std::vector<Match> matches_;
  std::unordered_map<OpIndex, size_t> match_of_;
  std::multimap<OpIndex, NearMiss> near_misses_;
};

}  // namespace kerf::impl
