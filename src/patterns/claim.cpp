#include "patterns/claim.hpp"

#include <algorithm>

#include "patterns/offer.hpp"

namespace kerf::impl {
namespace {

// Bounds the parser's recursion and the work of one attempt to match.
constexpr size_t kMostTerms = 256;

class ClaimParser {
 public:
  explicit ClaimParser(std::string_view text) : text_(text) {}

  std::vector<Claim::Term> parse() {
    read_term();
    if (terms_.front().kinds.empty()) expected("'('");
    skip_spaces();
    if (at_ != text_.size()) expected("the end");
    return std::move(terms_);
  }

 private:
  [[noreturn]] void expected(const char* what) const {
    fail(KERF_INVALID_ARGUMENT, "expected ", what, " at character ", at_ + 1, " of \"", text_,
         "\"");
  }

  void skip_spaces() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  bool accept(char symbol) {
    skip_spaces();
    if (at_ == text_.size() || text_[at_] != symbol) return false;
    ++at_;
    return true;
  }

  std::string read_name() {
    skip_spaces();
    const size_t begin = at_;
    at_ = std::min(text_.find_first_of(" \t\r\n(),|", at_), text_.size());
    if (at_ == begin) expected("a name");
    return std::string(text_.substr(begin, at_ - begin));
  }

  static void check_kind(const std::string& kind) {
    using enum FusionClass;
    const OpDef* def = find_op_def(kind);
    if (def == nullptr) fail(KERF_INVALID_ARGUMENT, "there is no op kind '", kind, "'");
    if (ClassSet{assign, control, wildcard, end}.has(def->fusion_class)) {
      fail(KERF_INVALID_ARGUMENT, "a pattern cannot hold the kind ", kind);
    }
  }

  int read_term() {
    if (terms_.size() == kMostTerms) {
      fail(KERF_INVALID_ARGUMENT, "a pattern may have at most ", kMostTerms, " terms");
    }
    const int index = static_cast<int>(terms_.size());
    terms_.emplace_back();
    std::vector<std::string> names{read_name()};
    while (accept('|')) names.push_back(read_name());
    if (!accept('(')) {
      if (names.size() > 1) expected("'('");
      const auto number = std::ranges::find(variables_, names.front()) - variables_.begin();
      if (number == std::ssize(variables_)) variables_.push_back(names.front());
      terms_[index].variable = static_cast<int>(number);
      return index;
    }
    std::ranges::for_each(names, check_kind);
    terms_[index].kinds = std::move(names);
    while (!accept(')')) {
      if (!terms_[index].operands.empty() && !accept(',')) expected("',' or ')'");
      const int operand = read_term();
      terms_[index].operands.push_back(operand);
    }
    return index;
  }

  std::string_view text_;
  size_t at_ = 0;
  std::vector<Claim::Term> terms_;
  std::vector<std::string> variables_;
};

bool is_assigned(const Graph& graph, TensorIndex tensor) {
  return std::ranges::any_of(graph.tensor(tensor).consumers, [&](OpIndex reader) {
    return graph.op(reader).kind == "Assign" && graph.op(reader).inputs.front() == tensor;
  });
}

// Why the ops cannot be contracted, or null.
const char* why_open(const Graph& graph, const Match& match) {
  constexpr const char* kWantedOutside = "a tensor inside it is wanted outside too";
  const auto is_inside = [&](OpIndex op) { return std::ranges::count(match.ops, op) != 0; };
  for (const TensorIndex input : match.inputs) {
    if (is_inside(graph.tensor(input).producer)) return "a tensor inside it is an input too";
  }
  for (const OpIndex op : std::span(match.ops).subspan(1)) {
    for (const TensorIndex output : graph.op(op).outputs) {
      const GraphTensor& tensor = graph.tensor(output);
      if (tensor.marked || tensor.consumers.empty()) return kWantedOutside;
      if (!std::ranges::all_of(tensor.consumers, is_inside)) return kWantedOutside;
    }
    for (const TensorIndex input : graph.op(op).inputs) {
      if (is_assigned(graph, input)) return "an Assign overwrites what an op inside it reads";
    }
  }
  return nullptr;
}

std::optional<Match> match_structure(const Graph& graph, const Claim& claim, OpIndex last) {
  if (std::ranges::count(claim.terms.front().kinds, graph.op(last).kind) == 0) return {};
  Match match{&claim};
  std::vector<TensorIndex> values(claim.terms.size());
  for (size_t index = 0; index < claim.terms.size(); ++index) {
    const Claim::Term& term = claim.terms[index];
    const TensorIndex value = values[index];
    if (term.kinds.empty()) {
      if (term.variable == std::ssize(match.inputs)) match.inputs.push_back(value);
      if (match.inputs[term.variable] != value) return {};
      continue;
    }
    const OpIndex found = index == 0 ? last : graph.tensor(value).producer;
    if (found == kNoOp) return {};
    const GraphOp& op = graph.op(found);
    if (std::ranges::count(term.kinds, op.kind) == 0 || op.inputs.size() != term.operands.size() ||
        (index != 0 && op.outputs.front() != value)) {
      return {};
    }
    match.ops.push_back(found);
    for (size_t port = 0; port < op.inputs.size(); ++port) {
      values[term.operands[port]] = op.inputs[port];
    }
  }
  return match;
}

std::optional<Claims::NearMiss> why_missed(const Graph& graph, const Match& match,
                                           const std::string& backend, bool singly) {
  const Claim& claim = *match.claim;
  const auto miss = [&](kerf_rule rule, std::string_view why) {
    return Claims::NearMiss{match.offer, rule, concat("its pattern ", claim.name, why)};
  };
  if (!graph.pipeline.allows(claim.name)) return miss(KERF_RULE_SWITCHED_OFF, " is switched off");
  if (singly && match.ops.size() > 1) {
    return miss(KERF_RULE_POLICY, " has several ops, which the debug policy parts");
  }
  if (const char* why = why_open(graph, match)) {
    return miss(KERF_RULE_READ_ELSEWHERE, concat(" does not match: ", why));
  }
  const std::string reason = claim.declines ? claim.declines(graph, match) : "";
  if (reason.empty()) return {};
  return Claims::NearMiss{match.offer, KERF_RULE_DECLINED,
                          concat(backend, " declines the pattern ", claim.name, ": ", reason)};
}

}  // namespace

std::vector<Claim::Term> parse_claim(std::string_view text) { return ClaimParser(text).parse(); }

std::optional<Match> match_claim(const Graph& graph, const Claim& claim, OpIndex last) {
  std::optional<Match> match = match_structure(graph, claim, last);
  return match && why_open(graph, *match) == nullptr ? match : std::nullopt;
}

Claims::Claims(const Graph& graph, std::span<const Offer* const> offers, bool singly) {
  std::vector<OpIndex> order;
  for (int offer = 0; offer < std::ssize(offers); ++offer) {
    const auto is_taken = [&](OpIndex op) {
      return match_of_.contains(op) || is_barred(*offers[offer], graph.op(op)) ||
             std::ranges::any_of(offers.first(offer), [&](const Offer* earlier) {
               return takes_op(*earlier, graph, op);
             });
    };
    for (const Claim& claim : offers[offer]->claims) {
      if (order.empty()) order = graph.topological_order();
      for (const OpIndex last : order) {
        std::optional<Match> match = match_structure(graph, claim, last);
        if (!match || std::ranges::any_of(match->ops, is_taken)) continue;
        match->offer = offer;
        const std::optional<NearMiss> miss =
            why_missed(graph, *match, offers[offer]->backend, singly);
        for (const OpIndex op : match->ops) {
          if (miss) {
            near_misses_.emplace(op, *miss);
          } else {
            match_of_.emplace(op, matches_.size());
          }
        }
        if (!miss) matches_.push_back(std::move(*match));
      }
    }
  }
}

std::string Claims::why_declined(OpIndex op) const {
  const auto [first, last] = near_misses_of(op);
  for (auto entry = first; entry != last; ++entry) {
    if (entry->second.rule == KERF_RULE_DECLINED) return entry->second.text;
  }
  return "";
}

}  // namespace kerf::impl
