// A kernel from outside, and the plan around it.
#pragma once

#include <kerf/backend.h>

#include <memory>
#include <optional>
#include <string>

#include "compiler/accelerator.hpp"
#include "compiler/plan.hpp"
#include "interface/outside/callbacks.hpp"

namespace kerf::impl {

// A back end or a custom op, as far as it makes kernels.
struct KernelMaker {
  std::string name;
  std::string version;
  // Differs between any two of one name and version in a process. It is 0 for the first, so that
  // another process can use the packed constants that it saved.
  size_t instance = 0;
  void* context = nullptr;
  kerf_compile_function compile = nullptr;
  kerf_run_function run = nullptr;  // in place of `compile`
  bool takes_strides = false;
};

// What a kernel needs of its engine. All of it lives as long as the process.
struct KernelHost {
  kerf_target target{};
  const Backend* backend = nullptr;
  Accelerator* accelerator = nullptr;  // null on the CPU
};

struct KernelRequest {
  std::shared_ptr<const KernelMaker> maker;  // keeps its code loaded
  KernelHost host;
  Subgraph subgraph;  // as the maker is to see it
  std::string pattern;
  std::string key;  // in a saved model
  std::optional<std::string> saved;
};

// Compiles the kernel, with copies wherever its ports are laid out otherwise than those of `given`.
// The steps are credited to the ops at `positions`.
Plan plan_kernel(KernelRequest request, const Subgraph& given, const OpPositions& positions);

}  // namespace kerf::impl
