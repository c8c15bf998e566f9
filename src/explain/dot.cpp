// An explanation for Graphviz: partitions are coloured clusters, and steps are boxes in them.
#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <unordered_set>

#include "explain/boxes.hpp"
#include "explain/words.hpp"

namespace kerf::impl {
namespace {

struct Colour {
  const char* fill;
  const char* line;
};
// One for each pair of a back end and a pattern, in the order of their first partitions.
constexpr std::array kColours{Colour{"#e3effb", "#2f6db3"}, Colour{"#e4f4e4", "#35853b"},
                              Colour{"#fdeedd", "#c06a14"}, Colour{"#efe6f8", "#7a4bb0"},
                              Colour{"#dff4f3", "#1c837e"}, Colour{"#fbf6d5", "#8d7d0c"},
                              Colour{"#fbe5f0", "#b23e7a"}, Colour{"#f0e8df", "#7d5a38"}};
constexpr Colour kNoBackend{"#eeeeee", "#666666"};
constexpr const char* kFaint = "#6b6b6b";
constexpr const char* kAlarm = "#c62828";

constexpr size_t kLabelWidth = 44;
constexpr size_t kMostLines = 8;
constexpr size_t kLongestTooltip = 2000;

std::string shortened(std::string_view raw, size_t bytes) {
  std::string text = printable(raw);
  if (text.size() <= bytes) return text;
  while ((static_cast<unsigned char>(text[bytes]) & 0xc0) == 0x80) --bytes;
  return text.substr(0, bytes) + "…";
}

// Graphviz reads entities and backslashes, in quoted strings and in HTML labels alike.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '\\') {
      result += "\\\\";
    } else if (std::string_view("&<>\"").find(letter) != std::string_view::npos) {
      result += concat("&#", int{letter}, ";");
    } else {
      result += letter;
    }
  }
  return result;
}

std::string shown(std::string_view text, size_t bytes = kLabelWidth) {
  return escaped(shortened(text, bytes));
}

std::string small(const std::string& html, const char* colour = kFaint) {
  return concat(R"(<font point-size="9" color=")", colour, "\">", html, "</font>");
}

std::string table(const std::vector<std::string>& rows, const char* alignment = "center") {
  std::string html = R"(<<table border="0" cellspacing="0" cellpadding="1">)";
  for (const std::string& row : rows) {
    html += concat("<tr><td align=\"", alignment, "\">", row, "</td></tr>");
  }
  return html + "</table>>";
}

std::string tooltip(const std::string& text) {
  return concat(" tooltip=\"", shown(text, kLongestTooltip), "\"");
}

std::string shape_of(const LogicalTensor& tensor) {
  return concat(tensor.type, tensor.has_rank ? " " + to_text(tensor.dims) : "");
}

// These follow from what the picture shows anyway.
bool is_plain(kerf_rule rule) {
  return rule == KERF_RULE_OPERAND || rule == KERF_RULE_OTHER_PLACE || rule == KERF_RULE_POLICY ||
         rule == KERF_RULE_TAKEN;
}

class DotWriter {
 public:
  DotWriter(const Explanation& explanation, bool draws_constants)
      : source_(explanation),
        boxes_(explanation, draws_constants),
        draws_constants_(draws_constants) {
    for (size_t box = 0; box < boxes_.all().size(); ++box) {
      boxes_in_[boxes_.all()[box].partition].push_back(box);
    }
    for (size_t index = 0; index < source_.partitions.size(); ++index) {
      children_[source_.partitions[index].parent].push_back(index);
    }
    for (const Reason& reason : source_.reasons) reasons_.emplace(reason.op_id, &reason);
    for (const ExplainedCopy& copy : source_.copies) copies_[copy.partition].push_back(&copy);
  }

  std::string run() {
    text_ = concat(
        "digraph kerf {\n",
        "graph [fontname=Helvetica fontsize=11 ranksep=0.25 nodesep=0.3 labeljust=l "
        "newrank=true]\n",
        "node [fontname=Helvetica fontsize=11 shape=box style=\"rounded,filled\" fillcolor=white ",
        "margin=\"0.1,0.05\" height=0.25]\n",
        "edge [fontname=Helvetica fontsize=9 color=\"#555555\" arrowsize=0.6]\n");
    for (const size_t partition : children_[KERF_NO_INDEX]) write_cluster(partition);
    for (const size_t box : boxes_in_[KERF_NO_INDEX]) write_box(box, kNoBackend);
    for (size_t box = 0; box < boxes_.all().size(); ++box) write_edges_into(box);
    write_outputs();
    // Last, or each cluster would inherit it.
    text_ += concat("labelloc=t label=\"", summary_in_words(source_), "\"\n");
    return text_ + "}\n";
  }

 private:
  Colour colour_of(const ExplainedPartition& partition) {
    if (partition.runner != KERF_RUNNER_BACKEND) return kNoBackend;
    const auto entry = colours_.emplace(place_in_words(partition), colours_.size()).first;
    return kColours[entry->second % kColours.size()];
  }

  void write_cluster(size_t index) {
    const ExplainedPartition& partition = source_.partitions[index];
    const Colour colour = colour_of(partition);
    std::vector<std::string> rows{concat(
        "<b>", index, ": ", partition.graph_name.empty() ? "" : shown(partition.graph_name) + ", ",
        shown(place_in_words(partition)), "</b>")};
    // Arrows would run through a longer label.
    std::string details = concat("partition ", index);
    if (partition.compiled) details += ": " + kernel_in_words(partition);
    size_t copied = 0;
    for (const ExplainedCopy* copy : copies_[index]) {
      copied += copy->bytes;
      details += "; " + copy->text;
    }
    if (!copies_[index].empty()) rows.push_back(small("copies " + bytes_in_words(copied), kAlarm));
    text_ += concat("subgraph cluster_", index, " {\ngraph [label=", table(rows, "left"),
                    R"( style="rounded,filled" fillcolor=")", colour.fill, "\" color=\"",
                    colour.line, "\" fontcolor=\"", colour.line, "\"", tooltip(details), "]\n");
    for (const size_t box : boxes_in_[index]) write_box(box, colour);
    for (const size_t child : children_[index]) write_cluster(child);
    text_ += "}\n";
  }

  // The kinds of its ops, with the idle ones faint.
  std::vector<std::string> kind_rows(const Box& box) const {
    std::vector<std::string> rows;
    size_t width = kLabelWidth;
    for (size_t at = 0; at < box.ops.size(); ++at) {
      const ExplainedOp& op = source_.ops[box.ops[at]];
      if (width + op.kind.size() > kLabelWidth) {
        if (rows.size() == kMostLines) {
          rows.push_back(small(concat("and ", box.ops.size() - at, " more")));
          break;
        }
        rows.emplace_back();
        width = 0;
      }
      const std::string kind = shown(op.kind) + (at + 1 < box.ops.size() ? ", " : "");
      const bool works = op.fate == KERF_FATE_IN_STEP || op.fate == KERF_FATE_NOT_COMPILED;
      rows.back() += concat("<font color=\"", works ? "black" : "#999999", "\">", kind, "</font>");
      width += op.kind.size() + 2;
    }
    return rows;
  }

  std::string name_row(const Box& box) const {
    const auto works = [&](size_t op) { return source_.ops[op].fate == KERF_FATE_IN_STEP; };
    const auto first = std::ranges::find_if(box.ops, works);
    const ExplainedOp& op = source_.ops[first != box.ops.end() ? *first : box.ops.front()];
    std::string row = op.name.empty() ? concat("op ", op.id) : shown(op.name);
    const std::vector<LogicalTensor>& outputs = source_.ops[box.ops.back()].outputs;
    if (!outputs.empty()) row += " → " + shown(shape_of(outputs.front()));
    return small(row);
  }

  void write_box(size_t index, Colour colour) {
    const Box& box = boxes_.all()[index];
    std::vector<std::string> rows = kind_rows(box);
    if (!box.ops.empty()) rows.push_back(name_row(box));
    const auto main_steps = std::ranges::count(
        box.steps, false, [](const auto* step) { return step->facts.auxiliary; });
    std::string details;
    for (const ExplainedStep* step : box.steps) {
      details += step->facts.kernel + "; ";
      if (step->facts.auxiliary && main_steps != 0) continue;
      rows.push_back(small(shown(step->facts.kernel), colour.line));
    }
    std::set<std::string> notes;
    for (const size_t op : box.ops) {
      const ExplainedOp& it = source_.ops[op];
      details += to_text(it) + "; ";
      if (it.fate == KERF_FATE_RUNS_ONCE && box.steps.empty()) notes.insert(small("runs once"));
      for (const Reason* reason : reasons_between(it, it.id)) {
        details += reason->text + "; ";
        notes.insert(note_of(*reason));
      }
    }
    rows.insert(rows.end(), notes.begin(), notes.end());
    const bool is_removed = !box.ops.empty() && source_.ops[box.ops[0]].fate == KERF_FATE_REMOVED;
    text_ += concat("b", index, " [label=", table(rows), " color=\"", colour.line, "\"",
                    is_removed ? R"( style="rounded,dashed")" : "",
                    tooltip(details.substr(0, details.size() - 2)), "]\n");
  }

  static std::string note_of(const Reason& reason) {
    const std::string who = shown(reason.decided_by);
    if (reason.decision == KERF_DECISION_REMOVED) return small("removed by " + who);
    const bool is_routine = reason.rule == KERF_RULE_CONTROL_FLOW ||
                            (reason.rule == KERF_RULE_DECLINED && !who.empty());
    return small(
        concat("not taken", who.empty() ? "" : " by ", who, ": ", kerf_rule_name(reason.rule)),
        is_routine ? kFaint : kAlarm);
  }

  std::vector<const Reason*> reasons_between(const ExplainedOp& op,
                                             std::optional<uint64_t> producer_id) const {
    std::vector<const Reason*> found;
    const auto [first, last] = reasons_.equal_range(op.id);
    for (auto entry = first; entry != last; ++entry) {
      const Reason& reason = *entry->second;
      const bool fits =
          producer_id ? reason.producer_id == producer_id : reason.producer_id != op.id;
      if (fits && reason.partition == op.partition) found.push_back(&reason);
    }
    return found;
  }

  void write_edges_into(size_t index) {
    const Box& box = boxes_.all()[index];
    std::set<size_t> feeders;
    std::set<uint64_t> inputs;
    std::map<uint64_t, const Reason*> by_producer;
    bool is_removed = false;
    for (const size_t op : box.ops) {
      const ExplainedOp& reader = source_.ops[op];
      is_removed = reader.fate == KERF_FATE_REMOVED;
      for (const Reason* reason : reasons_between(reader, {}))
        by_producer[reason->producer_id] = reason;
      for (const LogicalTensor& input : reader.inputs) {
        if (!is_removed && reader.kind != "End") read_.insert(input.id);
        const size_t producer = boxes_.producer_of(input.id, box.partition);
        if (producer == KERF_NO_INDEX) {
          if (inputs.insert(input.id).second) write_input(input, index);
        } else if (!std::ranges::binary_search(box.ops, producer) && !is_hidden(producer)) {
          feeders.insert(boxes_.box_of(producer));
        }
      }
    }
    for (const size_t feeder : feeders) {
      const Reason* reason = nullptr;
      for (const size_t op : boxes_.all()[feeder].ops) {
        const auto found = by_producer.find(source_.ops[op].id);
        if (found != by_producer.end()) reason = found->second;
      }
      const std::vector<size_t>& from = boxes_.all()[feeder].ops;
      const bool is_gone = is_removed || source_.ops[from.front()].fate == KERF_FATE_REMOVED;
      text_ += concat("b", feeder, " -> b", index, " [", is_gone ? "style=dashed" : "",
                      reason != nullptr ? attributes_of(*reason) : "", "]\n");
    }
  }

  // It lies in the box of another reader, which does not feed this one.
  bool is_hidden(size_t op) const {
    const kerf_op_fate fate = source_.ops[op].fate;
    return fate == KERF_FATE_RUNS_ONCE && !draws_constants_;
  }

  static std::string attributes_of(const Reason& reason) {
    std::string text =
        tooltip(concat(reason.decided_by, reason.decided_by.empty() ? "" : ": ", reason.text));
    if (is_plain(reason.rule)) return text;
    return concat(text, " label=\" ", kerf_rule_name(reason.rule), "\" color=\"", kAlarm,
                  "\" fontcolor=\"", kAlarm, "\"");
  }

  void write_tensor(const LogicalTensor& tensor) {
    if (!drawn_.insert(tensor.id).second) return;
    text_ += concat("t", tensor.id, " [shape=plain style=solid label=",
                    table({small(concat("tensor ", tensor.id, ": ", shown(shape_of(tensor))))}),
                    tooltip(to_text(tensor)), "]\n");
  }

  void write_input(const LogicalTensor& tensor, size_t box) {
    if (tensor.property == Property::constant && !draws_constants_) return;
    write_tensor(tensor);
    text_ += concat("t", tensor.id, " -> b", box, " [color=\"#999999\"]\n");
  }

  // Those that no op reads.
  void write_outputs() {
    for (size_t index = 0; index < source_.partitions.size(); ++index) {
      for (const LogicalTensor& output : source_.partitions[index].outputs) {
        const size_t producer = boxes_.producer_of(output.id, index);
        if (read_.contains(output.id) || producer == KERF_NO_INDEX) continue;
        write_tensor(output);
        text_ += concat("b", boxes_.box_of(producer), " -> t", output.id, " [color=\"#999999\"]\n");
      }
    }
  }

  const Explanation& source_;
  const Boxes boxes_;
  bool draws_constants_;
  std::map<size_t, std::vector<size_t>> boxes_in_;  // by partition, and so are the next two
  std::map<size_t, std::vector<size_t>> children_;
  std::map<size_t, std::vector<const ExplainedCopy*>> copies_;
  std::multimap<uint64_t, const Reason*> reasons_;  // by op
  std::map<std::string, size_t> colours_;
  std::unordered_set<uint64_t> read_;
  std::unordered_set<uint64_t> drawn_;
  std::string text_;
};

}  // namespace

std::string render_dot(const Explanation& explanation, bool draws_constants) {
  return DotWriter(explanation, draws_constants).run();
}

}  // namespace kerf::impl
