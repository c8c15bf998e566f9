// Mutates the inputs that are lines of words: the driver's flags, and calls of the API.
#include <functional>

#include "flags.hpp"
#include "fuzz/fuzzer/mutation.hpp"
#include "fuzz/targets.hpp"
#include "ops/op_def.hpp"

namespace kerf::fuzz {
namespace {

using Words = std::vector<std::string>;

std::string joined(const Words& words, std::string_view separator) {
  std::string text = words.empty() ? "" : words[0];
  for (size_t i = 1; i < words.size(); ++i) text.append(separator).append(words[i]);
  return text;
}

// Adds, removes, moves or edits one line.
std::string change_lines(const std::string& text, Dice& dice,
                         const std::function<std::string()>& make,
                         const std::function<std::string(const std::string&)>& edit) {
  Words lines = split_at(text, "\n");
  const auto any = [&] { return lines.begin() + dice.between(0, std::ssize(lines) - 1); };
  const int64_t change = dice.between(0, 19);
  if (change < 6) {
    const std::string line = change == 0 ? *any() : make();
    lines.insert(dice.chance(0.2) ? lines.end() : any(), line);
  } else if (change < 9) {
    lines.erase(any());
  } else if (change < 10) {
    std::iter_swap(any(), any());
  } else {
    std::string& line = *any();
    line = edit(line);
  }
  return joined(lines, "\n");
}

// Writes flags that suit one case.
class FlagWriter {
 public:
  FlagWriter(const std::string& graph, Dice& dice)
      : graph_(graph), ids_(ids_in(graph)), dice_(dice) {}

  std::string flag() {
    static const Words kOthers{"--case=case.json", "--batch=batch",  "--batch=inner",
                               "--load=model",     "--reset",        "--start=1",
                               "--progress=0",     "--report-csv=r", "--report-json=case.json",
                               "--trace=t",        "--infer-shapes", "--infer-shapes=case.json",
                               "--list-passes",    "--graph",        "--help"};
    if (dice_.chance(0.12)) return dice_.pick(kOthers);
    const benchdnn::Flag* chosen = nullptr;
    const auto& flags = benchdnn::problem_flags();
    // Mostly those that rewrite the graph.
    do {
      chosen = &flags[dice_.between(0, std::ssize(flags) - 1)];
    } while (chosen->scope != benchdnn::Flag::Scope::kCase && dice_.chance(0.5));
    const std::string name = split_at(chosen->name, ",").back();
    if (chosen->form == nullptr) return name;
    const auto item = [&] { return value(name, dice_.pick(split_at(chosen->form, "|"))); };
    return name + '=' + (chosen->loop > 0 && dice_.chance(0.1) ? item() + ',' + item() : item());
  }

 private:
  std::string integer() { return std::to_string(any_integer(dice_)); }
  std::string size() {
    return dice_.chance(0.85) ? std::to_string(dice_.between(0, 5)) : integer();
  }
  std::string several(int64_t count, const char* separator,
                      const std::function<std::string()>& make) {
    Words items(count);
    std::ranges::generate(items, make);
    return joined(items, separator);
  }

  std::string shape() {
    const int64_t rank = dice_.between(1, 5);
    const auto sizes = [&] { return several(rank, "x", [&] { return size(); }); };
    std::string tag;
    for (const int64_t axis : dice_.permutation(rank)) tag += static_cast<char>('a' + axis);
    return dice_.pick<std::string>({sizes(), sizes(), sizes() + '*' + tag, sizes() + '*' + sizes(),
                                    '*' + tag, '*' + sizes(), "-"});
  }

  // Of an op that the graph has.
  std::string attribute() {
    std::vector<const impl::AttrDef*> all;
    for (const impl::OpDef& def : impl::all_op_defs()) {
      if (graph_.find('"' + std::string(def.kind) + '"') == std::string::npos) continue;
      for (const impl::AttrDef& attr : def.attrs) all.push_back(&attr);
    }
    if (all.empty()) return any_word(dice_) + ':' + integer();
    const impl::AttrDef& attr = *dice_.pick(all);
    const bool is_list = attr.type >= impl::AttrType::integers;
    const std::string text = attr.choices.empty() ? several(is_list ? dice_.between(1, 4) : 1, "x",
                                                            [&] { return size(); })
                                                  : std::string(dice_.pick(attr.choices));
    return std::string(attr.name) + ':' + (dice_.chance(0.1) ? "-" : text);
  }

  std::string value(const std::string& name, const std::string& form) {
    const auto by_id = [&](const std::function<std::string()>& make) {
      return several(dice_.pick({1, 1, 2}), "+", [&] { return dice_.pick(ids_) + make(); });
    };
    if (dice_.chance(0.03)) return "";
    if (name == "--in-shapes") return by_id([&] { return ':' + shape(); });
    if (name == "--op-attrs") return by_id([&] { return ':' + attribute(); });
    if (name == "--op-kind")
      return by_id([&] { return ':' + (dice_.chance(0.3) ? "undef" : any_word(dice_)); });
    if (name == "--tensor-property")
      return by_id([&] { return dice_.pick({":constant", ":host_scalar", ":variable"}); });
    if (name == "--dt")
      return form == "TYPE" ? dice_.pick({"f32", "bf16", "f16"}) : by_id([&] {
        return dice_.pick({":f32", ":bf16", ":s8", ":u4", ":s32", ":s64", ":boolean"});
      });
    if (name == "--explain") return dice_.pick({"-", "e.txt", "e.json", "e.dot", "case.json"});
    if (name == "--attr-fpmath") return dice_.pick({"strict", "bf16", "f16:true", "any:true"});
    if (name == "--symbols") return dice_.pick({"n:", "m:3+n:"}) + size();
    if (name == "--resize") return size() + ':' + size();
    if (name == "--engine") return dice_.pick({"cpu", "cpu:1", "gpu"});
    if (form == "ID+...") return by_id([] { return ""; });
    if (form == "NAME+...") return any_word(dice_);
    if (form == "TEXT") return dice_.pick({"%-time%,%Gflops%", "%prb%%", "%+Kbw%"});
    if (form == "FILE" || form == "FOLDER") return dice_.pick({"model", "model", "case.json", "."});
    if (form == "X") return dice_.pick({"0.5", "nan", "1e300", "-1"});
    return form == "N" || form == "[N]" || form == "MS" ? size() : form;
  }

  const std::string& graph_;
  Words ids_;
  Dice& dice_;
};

}  // namespace

std::string mutate_driver_flags(const std::string& input, Dice& dice) {
  Words parts = split_at(input, kBetweenParts);
  parts.resize(
      std::clamp<size_t>(parts.size() + (dice.chance(0.02) ? 1 : 0), 2, kDriverFiles.size() + 1));
  if (dice.chance(0.05)) {
    parts = {"--case=case.json", new_graph(dice)};
  } else if (dice.chance(0.3)) {
    parts[1] = mutate_json(parts[1], dice);
  } else {
    const int64_t which = dice.between(1, std::ssize(parts) - 1);
    std::string& flags = parts[which == 1 ? 0 : which];
    FlagWriter writer(parts[1], dice);
    const auto edit = [&](const std::string& line) {
      if (dice.chance(0.5)) return mutate_bytes(line);
      if (which == 1 || dice.chance(0.5)) return writer.flag();
      return line + dice.pick({" ", " \\\n", "\r", " #", "\t"}) + writer.flag();
    };
    flags = change_lines(flags, dice, [&] { return writer.flag(); }, edit);
  }
  return joined(parts, kBetweenParts);
}

std::string mutate_api_calls(const std::string& input, Dice& dice) {
  static const std::vector<std::string_view> kNames = call_names();
  const auto edit = [&](const std::string& line) {
    Words words = split_at(line, " ");
    const auto at = static_cast<size_t>(dice.between(1, dice.pick({3, 6, 12, 24, 40})));
    words.resize(std::max(words.size(), at + 1), "0");
    words[at] = dice.chance(0.04)
                    ? any_word(dice)
                    : std::to_string(dice.chance(0.5) ? dice.between(1, 3) : any_integer(dice));
    // A 1 or a count is followed by the numbers that it asks for.
    for (int64_t more = dice.pick({0, 0, 1, 2, 3, 4}); more > 0; --more) {
      words.insert(words.begin() + at + 1, std::to_string(dice.between(0, 5)));
    }
    if (dice.chance(0.15)) words.resize(dice.between(1, std::ssize(words)));
    return joined(words, " ");
  };
  const auto make = [&] {
    if (dice.chance(0.9)) {
      const std::string line(dice.pick(kNames));
      return dice.chance(0.5) ? line : edit(line);
    }
    // A whole op, whose ids may be those of a graph's tensors.
    const auto any = [&](int64_t most) { return ' ' + std::to_string(dice.between(0, most)); };
    std::string lines = "op_create" + any(9) + any(200);
    for (int64_t left = dice.pick({1, 1, 2}); left > 0; --left) {
      lines += "\nop_add_input 0" + any(4) + (dice.chance(0.5) ? "" : " 1 3" + any(4) + any(4));
    }
    return lines + "\nop_add_output 0" + any(9) + "\ngraph_add_op";
  };
  return change_lines(input, dice, make, edit);
}

}  // namespace kerf::fuzz
