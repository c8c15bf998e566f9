// An explanation for people: a paragraph for each partition.
#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "explain/words.hpp"

namespace kerf::impl {
namespace {

constexpr size_t kLineWidth = 100;

class TextWriter {
 public:
  explicit TextWriter(const Explanation& explanation) : source_(explanation) {
    for (const ExplainedOp& op : source_.ops) ops_.emplace(op.id, &op);
    for (const Reason& reason : source_.reasons) reasons_[reason.partition].push_back(&reason);
    for (const ExplainedCopy& copy : source_.copies) copies_[copy.partition].push_back(&copy);
  }

  std::string run() {
    line(0, summary_in_words(source_));
    for (size_t index = 0; index < source_.partitions.size(); ++index) write_partition(index);
    if (reasons_.contains(KERF_NO_INDEX)) {
      line(0, "before partitioning");
      write_reasons(KERF_NO_INDEX);
    }
    return std::move(text_);
  }

 private:
  void line(size_t indent, const std::string& words) {
    text_ += std::string(indent, ' ') + printable(words) + '\n';
  }

  // The items follow the heading, and go on in further lines.
  void list(std::string words, size_t indent, const std::vector<std::string>& items) {
    if (items.empty()) return;
    for (const std::string& item : items) {
      if (indent + words.size() + item.size() + 2 > kLineWidth && !words.empty()) {
        line(std::exchange(indent, 6), std::exchange(words, ""));
      }
      words += concat(words.empty() ? "" : " ", item, &item != &items.back() ? "," : "");
    }
    line(indent, words);
  }

  // As in `MatMul 3 "fc1"`.
  std::string label(uint64_t id) const {
    const auto found = ops_.find(id);
    if (found == ops_.end()) return concat("op ", id);
    const ExplainedOp& op = *found->second;
    return concat(op.kind, " ", id, op.name.empty() ? "" : concat(" \"", op.name, "\""));
  }

  void write_partition(size_t index) {
    const ExplainedPartition& partition = source_.partitions[index];
    const std::string where =
        partition.parent == KERF_NO_INDEX
            ? ""
            : concat(" (", partition.graph_name, " of partition ", partition.parent, ")");
    line(0, concat("partition ", index, where, ": ", place_in_words(partition),
                   partition.compiled ? "; " + kernel_in_words(partition) : ""));
    for (size_t number = 0; number < partition.steps.size(); ++number) {
      const auto& [facts, op_ids] = partition.steps[number];
      const std::string heading = concat("step ", number, ": ", facts.kernel, " ",
                                         Dims(facts.space.begin(), facts.space.end()));
      if (facts.auxiliary || op_ids.empty()) {
        line(2, heading + (facts.auxiliary ? ", which prepares another" : ""));
        continue;
      }
      std::vector<std::string> items;
      for (const uint64_t id : op_ids) items.push_back(label(id));
      list(heading + ":", 2, items);
    }
    write_ops(partition, KERF_FATE_NOT_COMPILED, "ops:");
    write_ops(partition, KERF_FATE_RUNS_ONCE, "once:");
    write_ops(partition, KERF_FATE_NO_WORK, "no work:");
    for (const ExplainedCopy* copy : copies_[index]) {
      line(2, concat("copy of ", bytes_in_words(copy->bytes), ": ", copy->text));
    }
    write_reasons(index);
  }

  void write_ops(const ExplainedPartition& partition, kerf_op_fate fate, const char* heading) {
    std::vector<std::string> items;
    for (size_t position = 0; position < partition.op_ids.size(); ++position) {
      const ExplainedOp& op = source_.ops[partition.first_op + position];
      if (op.fate == fate) items.push_back(label(op.id));
    }
    list(heading, 2, items);
  }

  // Ops with the same reason share its words.
  void write_reasons(size_t partition) {
    std::map<std::tuple<kerf_decision, kerf_rule, std::string_view, std::string_view>,
             std::vector<std::string>>
        groups;
    for (const Reason* reason : reasons_[partition]) {
      groups[{reason->decision, reason->rule, reason->decided_by, reason->text}].push_back(
          reason->producer_id == reason->op_id
              ? label(reason->op_id)
              : concat(label(reason->producer_id), " -> ", label(reason->op_id)));
    }
    for (const auto& [key, items] : groups) {
      const auto& [decision, rule, decided_by, words] = key;
      std::string verdict = kerf_decision_name(decision);
      std::ranges::replace(verdict, '_', ' ');
      line(2, concat(verdict, decided_by.empty() ? "" : " by ", decided_by, " [",
                     kerf_rule_name(rule), "]: ", words));
      list("", 6, items);
    }
  }

  const Explanation& source_;
  std::unordered_map<uint64_t, const ExplainedOp*> ops_;
  std::unordered_map<size_t, std::vector<const Reason*>> reasons_;
  std::unordered_map<size_t, std::vector<const ExplainedCopy*>> copies_;
  std::string text_;
};

}  // namespace

std::string render_text(const Explanation& explanation) { return TextWriter(explanation).run(); }

}  // namespace kerf::impl
