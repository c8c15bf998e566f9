// Lets the stages of a generalised executable share what they compile: a stage with its own earlier
// plans, if only other stages' shapes have changed, and with the same stage of another layer.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "compiler/compile.hpp"

namespace kerf::impl {

// The latest code for subgraphs that differ only in their ids and symbols. It keeps none alive.
// Thread-safe.
class CodeSlot {
 public:
  struct Code {
    std::shared_ptr<const Compiled> compiled;  // its ports may have another subgraph's ids
    bool is_shared = false;
  };

  // The request's subgraph is `declared` with numbers for its symbols, and maybe fewer outputs.
  Code find_or_compile(const CompileRequest& request, const Subgraph& declared);

 private:
  struct Key {
    const Backend* backend = nullptr;
    Target target;
    std::vector<LogicalTensor> ports;
    std::vector<int64_t> numbers;
    bool operator==(const Key&) const = default;
  };

  std::mutex mutex_;
  Key key_;
  std::weak_ptr<const Compiled> latest_;
};

// Thread-safe, since a plan with control flow makes stages of its own.
class CodeSlots {
 public:
  std::shared_ptr<CodeSlot> slot_for(Subgraph subgraph);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<CodeSlot>> by_form_;
};

}  // namespace kerf::impl
