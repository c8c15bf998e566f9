// What runs where, and why, as plain data. The fields are those of <kerf/c/explain.h>.
#pragma once

#include <kerf/c/explain.h>

#include <string>
#include <vector>

#include "compiler/step_facts.hpp"
#include "ir/op.hpp"

namespace kerf::impl {

struct ExplainedOp : Op {
  size_t partition = KERF_NO_INDEX;
  kerf_op_fate fate = KERF_FATE_NOT_COMPILED;
};

struct ExplainedStep {
  StepFacts facts;  // its `ops` are positions among the partition's explained ops
  std::vector<uint64_t> op_ids;
};

struct EngineName {
  kerf_engine_kind kind = KERF_ENGINE_CPU;
  size_t index = KERF_NO_INDEX;
};

struct ExplainedPartition {
  size_t parent = KERF_NO_INDEX;
  std::string graph_name;
  kerf_runner runner = KERF_RUNNER_BACKEND;
  EngineName engine;
  std::string backend;
  std::string pattern;
  size_t first_op = 0;  // its ops follow each other in the explanation
  std::vector<uint64_t> op_ids;
  std::vector<LogicalTensor> inputs;
  std::vector<LogicalTensor> outputs;
  bool compiled = false;
  kerf_kernel_kind kernel_kind = {};
  std::vector<ExplainedStep> steps;
  size_t scratch_bytes = 0;
  size_t constant_bytes = 0;
};

struct ExplainedCopy {
  size_t partition = 0;
  uint64_t tensor_id = 0;
  size_t bytes = 0;
  EngineName from;
  EngineName to;
  std::string text;
};

struct Reason {
  kerf_decision decision = KERF_DECISION_NOT_TAKEN;
  kerf_rule rule = KERF_RULE_DECLINED;
  size_t partition = KERF_NO_INDEX;
  uint64_t op_id = 0;
  uint64_t producer_id = 0;
  std::string decided_by;
  std::string text;
};

struct Explanation {
  std::vector<ExplainedPartition> partitions;
  std::vector<ExplainedOp> ops;
  std::vector<ExplainedCopy> copies;
  std::vector<Reason> reasons;
  size_t scratch_bytes = 0;
  size_t constant_bytes = 0;
};

std::string render_text(const Explanation& explanation);
std::string render_json(const Explanation& explanation);
std::string render_dot(const Explanation& explanation, bool draws_constants);

}  // namespace kerf::impl
