// A back end from outside, as it described itself. It belongs to no engine.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "interface/device.hpp"
#include "interface/outside/kernel.hpp"
#include "patterns/claim.hpp"

namespace kerf::impl {

struct Vendor {
  struct Pattern {
    Claim claim;  // without its guard
    kerf_declines_function declines = nullptr;
  };
  struct Pass {
    std::string name;
    std::string description;
    kerf_stage stage = KERF_STAGE_ORIGINAL;
    decltype(kerf_pass::run) run = nullptr;
  };

  Vendor() = default;
  Vendor(const Vendor&) = delete;
  Vendor& operator=(const Vendor&) = delete;
  ~Vendor() {
    if (destroy != nullptr) destroy(maker.context);
  }

  std::shared_ptr<void> library;  // null if it has none
  KernelMaker maker;
  uint32_t engine_kinds = 0;
  std::vector<Pattern> patterns;
  kerf_declines_function declines = nullptr;
  std::vector<Pass> passes;
  void (*destroy)(void* context) = nullptr;
};

// Throws, and changes nothing, if it does not fit the engine.
void attach(std::shared_ptr<const Vendor> vendor, Engine& engine);

}  // namespace kerf::impl
