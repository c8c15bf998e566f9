// The step that executes one oneDNN primitive.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>
#include <vector>

#include "compiler/backend.hpp"

namespace kerf::impl::cpu::onednn {

using Desc = dnnl::memory::desc;

const dnnl::engine& engine();
[[noreturn]] void fail_with(const dnnl::error& error);

// Whether the name of the implementation contains any of the words.
bool is_named(const dnnl::primitive_desc& primitive, std::initializer_list<std::string_view> words);
bool is_optimized(const dnnl::primitive_desc& primitive);

// Empty if oneDNN cannot generate the code.
dnnl::primitive try_generate(const dnnl::primitive_desc_base& descriptor);

struct Argument {
  int id = 0;  // a DNNL_ARG_ value
  Desc desc;
  BufferId buffer = kNoBuffer;
  int64_t byte_offset = 0;
};

Argument argument_at(int id, const Desc& desc, const View& start);

// The descriptor must take its scratchpad from the user, and the ThreadCount under which it was
// made must still hold. `node` names the arguments' buffers.
Job make_primitive_job(Node node, const dnnl::primitive_desc_base& descriptor, dnnl::primitive code,
                       std::vector<Argument> arguments, int32_t source_zero_point = 0);

}  // namespace kerf::impl::cpu::onednn
