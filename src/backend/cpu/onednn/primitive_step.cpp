#include "backend/cpu/onednn/primitive_step.hpp"

#include <omp.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "backend/cpu/onednn/thread_count.hpp"

namespace kerf::impl::cpu::onednn {
namespace {

class PrimitiveStep final : public Step {
 public:
  PrimitiveStep(const dnnl::primitive_desc_base& descriptor, dnnl::primitive code,
                std::vector<Argument> arguments, int32_t source_zero_point)
      : primitive_(std::move(code)),
        arguments_(std::move(arguments)),
        scratchpad_(descriptor.scratchpad_desc()),
        source_zero_point_(source_zero_point),
        threads_(omp_get_max_threads()) {
    idle_.push_back(make_handles());
  }

  void run(const Frame& frame) const override {
    try {
      std::list<Handles> borrowed = borrow();
      execute(borrowed.front(), frame);
      const std::scoped_lock lock(mutex_);
      idle_.splice(idle_.begin(), borrowed);
    } catch (const dnnl::error& error) {
      fail_with(error);
    }
  }

 private:
  // What one execution changes. Making these costs more than a small primitive takes to run.
  struct Handles {
    dnnl::stream stream;
    std::vector<dnnl::memory> memories;  // the arguments', then the scratchpad
    std::vector<dnnl_exec_arg_t> list;
  };

  Handles make_handles() const {
    Handles handles{.stream = dnnl::stream(engine())};
    const auto add = [&](int id, const Desc& desc, void* data) {
      handles.list.push_back({id, handles.memories.emplace_back(desc, engine(), data).get()});
    };
    for (const Argument& argument : arguments_) add(argument.id, argument.desc, nullptr);
    if (!scratchpad_.is_zero()) add(DNNL_ARG_SCRATCHPAD, scratchpad_, nullptr);
    if (source_zero_point_ != 0) {
      add(DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC,
          {{1}, dnnl::memory::data_type::s32, dnnl::memory::format_tag::a},
          const_cast<int32_t*>(&source_zero_point_));
    }
    return handles;
  }

  std::list<Handles> borrow() const {
    std::list<Handles> borrowed;
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(make_handles());
    borrowed.splice(borrowed.begin(), idle_, idle_.begin());
    return borrowed;
  }

  void execute(const Handles& handles, const Frame& frame) const {
    auto memory = handles.memories.begin();
    for (const Argument& argument : arguments_) {
      (memory++)->set_data_handle(frame.buffers[argument.buffer] + argument.byte_offset);
    }
    if (!scratchpad_.is_zero()) memory->set_data_handle(frame.workspace);
    const ThreadCount threads(threads_);
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), handles.stream.get(),
                               static_cast<int>(handles.list.size()), handles.list.data()),
        "a primitive failed");
  }

  dnnl::primitive primitive_;
  std::vector<Argument> arguments_;
  Desc scratchpad_;
  int32_t source_zero_point_;
  int threads_;
  mutable std::mutex mutex_;
  mutable std::list<Handles> idle_;
};

}  // namespace

const dnnl::engine& engine() {
  // Never destroyed, since cached plans may outlive any other static object.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

void fail_with(const dnnl::error& error) {
  fail(error.status == dnnl_out_of_memory ? KERF_OUT_OF_MEMORY : KERF_INTERNAL_ERROR,
       "oneDNN: ", error.what());
}

bool is_named(const dnnl::primitive_desc& primitive,
              std::initializer_list<std::string_view> words) {
  const std::string_view name = primitive.impl_info_str();
  return std::ranges::any_of(words,
                             [&](auto word) { return name.find(word) != std::string_view::npos; });
}

bool is_optimized(const dnnl::primitive_desc& primitive) {
  // These are scalar, or finish with scalar post-ops and allocate large buffers on each call.
  return !is_named(primitive, {"ref", "simple", "gemm:jit", "gemm:blas"});
}

dnnl::primitive try_generate(const dnnl::primitive_desc_base& descriptor) {
  dnnl_primitive_t code = nullptr;
  if (dnnl_primitive_create(&code, descriptor.get()) != dnnl_success) return {};
  return dnnl::primitive(code);
}

Argument argument_at(int id, const Desc& desc, const View& start) {
  return {id, desc, start.buffer, bytes_of(start.type, start.offset)};
}

Job make_primitive_job(Node node, const dnnl::primitive_desc_base& descriptor, dnnl::primitive code,
                       std::vector<Argument> arguments, int32_t source_zero_point) {
  return {.node = std::move(node),
          .kernel = concat("onednn ", descriptor.impl_info_str()),
          .step = std::make_unique<PrimitiveStep>(descriptor, std::move(code), std::move(arguments),
                                                  source_zero_point),
          .workspace_bytes = descriptor.scratchpad_desc().get_size(),
          .owns_foreign_code = true};
}

}  // namespace kerf::impl::cpu::onednn
