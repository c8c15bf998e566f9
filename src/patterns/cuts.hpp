// Why the partitions end where they do.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "patterns/refusal.hpp"

namespace kerf::impl {

inline constexpr Refusal kWouldMakeCycle{
    KERF_RULE_CYCLE, "another partition lies on a path between the two, which would be a cycle"};
inline constexpr Refusal kSearchGaveUp{KERF_RULE_SIZE_LIMIT,
                                       "the search for a cycle reached its limit"};

// Why a back end that comes before an op's own, or one of its patterns, did not take it.
struct Miss {
  uint64_t op_id = 0;
  std::string backend;
  kerf_rule rule = KERF_RULE_DECLINED;
  std::string text;
  bool is_offers_answer = false;  // about the op by itself
};

// Why an op is in another partition than one whose result it reads.
struct Cut {
  uint64_t op_id = 0;
  uint64_t producer_id = 0;
  Refusal why;
  std::string pattern;  // whose rule that is, or ""
};

// What a policy says about pairs of vertices of one back end, as it leaves them apart.
class CutNotes {
 public:
  struct Note {
    Refusal why;
    std::string_view pattern;
    bool is_final = false;  // else a later note replaces it
  };

  void add(int producer, int reader, const Note& note) {
    Note& kept = notes_[key(producer, reader)];
    if (!kept.is_final) kept = note;
  }
  const Note& find(int producer, int reader) const {
    const auto found = notes_.find(key(producer, reader));
    return found != notes_.end() ? found->second : otherwise;
  }

  Note otherwise;

 private:
  static int64_t key(int producer, int reader) { return int64_t{producer} << 32 | reader; }

  std::unordered_map<int64_t, Note> notes_;
};

}  // namespace kerf::impl
