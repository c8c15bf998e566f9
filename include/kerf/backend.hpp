// Back ends and ops from outside Kerf (C++17): header-only, over <kerf/backend.h>, whose rules all
// apply. What a callback throws becomes a status and a message, so the user's call then throws a
// kerf::error with its text.
#ifndef KERF_BACKEND_HPP
#define KERF_BACKEND_HPP

#include <kerf/cpp/custom_op.hpp>
#include <kerf/kerf.hpp>

namespace kerf {

// "" to take the subgraph, or else the reason. An exception counts as a reason.
using declines_function = std::function<std::string(const subgraph&)>;

// As kerf_pattern.
struct pattern {
  std::string name;
  std::string text;
  declines_function declines = {};
};

// The changes that a pass asks for. It is valid until the pass returns.
class rewrite {
 public:
  explicit rewrite(kerf_rewrite* raw) : raw_(raw) {}

  void remove(std::uint64_t op_id) { check(kerf_rewrite_remove_op(raw_, op_id)); }
  void add(const op& node) { check(kerf_rewrite_add_op(raw_, node.get())); }
  std::uint64_t new_id() { return detail::query<std::uint64_t>(kerf_rewrite_new_id, raw_); }

 private:
  kerf_rewrite* raw_;
};

// As kerf_pass.
struct pass {
  std::string name;
  kerf::stage stage = kerf::stage::original;
  std::function<void(const subgraph&, rewrite&)> run = {};
  std::string description = {};
};

// As kerf_backend_def.
struct backend_def {
  std::string name;
  std::string version = {};
  std::vector<pattern> patterns = {};
  declines_function declines = {};
  std::vector<pass> passes = {};
  compile_function compile = {};
  std::vector<engine_kind> engine_kinds = {engine_kind::cpu};
  bool takes_strides = false;
};

namespace detail {

class backend_state : public backend_def {
 public:
  explicit backend_state(backend_def def) : backend_def(std::move(def)) {
    for (const pattern& each : patterns) {
      raw_patterns_.push_back({sizeof(kerf_pattern), each.name.c_str(), each.text.c_str(),
                               each.declines ? ask : nullptr});
    }
    for (const pass& each : passes) {
      raw_passes_.push_back({sizeof(kerf_pass), each.name.c_str(), each.description.c_str(),
                             kerf_stage(each.stage), 0, each.run ? run_pass : nullptr});
    }
    pattern_list_ = addresses(raw_patterns_);
    pass_list_ = addresses(raw_passes_);
    raw.interface_version = KERF_BACKEND_INTERFACE_VERSION;
    raw.engine_kinds = engine_bits(engine_kinds);
    raw.name = name.c_str();
    raw.version = version.c_str();
    raw.context = this;
    raw.compile = compile ? compile_member<backend_state> : nullptr;
    raw.pattern_count = pattern_list_.size();
    raw.patterns = pattern_list_.data();
    raw.declines = declines ? ask : nullptr;
    raw.pass_count = pass_list_.size();
    raw.passes = pass_list_.data();
    raw.takes_strides = takes_strides;
    raw.destroy = [](void* context) { delete static_cast<backend_state*>(context); };
  }

  kerf_backend_def raw = sized<kerf_backend_def>();

 private:
  static const char* ask(void* context, const kerf_subgraph* raw_ops) {
    const backend_state& self = *static_cast<backend_state*>(context);
    const subgraph ops(*raw_ops);
    const declines_function* function = &self.declines;
    for (const pattern& each : self.patterns) {
      if (each.name == ops.pattern()) function = &each.declines;
    }
    const char* reason = "out of memory";
    report_failure(&reason, [&] {
      const std::string answer = (*function)(ops);
      reason = answer.empty() ? nullptr : keep_message(answer.c_str());
    });
    return reason;
  }

  static kerf_status run_pass(void* context, const char* name, const kerf_subgraph* ops,
                              kerf_rewrite* raw_changes, const char** message) {
    return report_failure(message, [&] {
      rewrite changes(raw_changes);
      for (const pass& each : static_cast<backend_state*>(context)->passes) {
        if (each.name == name) each.run(subgraph(*ops), changes);
      }
    });
  }

  std::vector<kerf_pattern> raw_patterns_;
  std::vector<kerf_pass> raw_passes_;
  std::vector<const kerf_pattern*> pattern_list_;
  std::vector<const kerf_pass*> pass_list_;
};

}  // namespace detail

class backend : public detail::handle<kerf_backend, kerf_backend_destroy> {
 public:
  using handle::handle;
  // In this process, without a library.
  explicit backend(backend_def def) : handle(create(std::move(def))) {}
  // Loads a shared library, and runs its code.
  static backend load(const std::string& path, const std::string& settings = {}) {
    return backend(detail::create(kerf_backend_load, path.c_str(), settings.c_str()));
  }

  std::string name() const { return info().name; }
  std::string version() const { return info().version; }

 private:
  static kerf_backend* create(backend_def def) {
    auto state = std::make_unique<detail::backend_state>(std::move(def));
    kerf_backend* created = detail::create(kerf_backend_create, &state->raw);
    [[maybe_unused]] const void* owned_by_kerf = state.release();
    return created;
  }
  kerf_backend_info info() const {
    return detail::query_info<kerf_backend_info>(kerf_backend_get_info, get());
  }
};

// Behind those that were attached before, and ahead of the engine's own.
inline void attach(engine& device, const backend& outside) {
  check(kerf_engine_attach_backend(device.get(), outside.get()));
}

// The body of a library's kerf_backend_entry. `describe` returns a backend_def, or throws.
template <class Describe>
kerf_status export_backend(const kerf_backend_def** def, const char** message, Describe describe) {
  return detail::report_failure(message,
                                [&] { *def = &(new detail::backend_state(describe()))->raw; });
}

struct backend_info {
  std::string name;
  std::string version;
};

// Those from outside that the saved executable's engine had.
inline std::vector<backend_info> backends(const saved_model& model) {
  std::vector<backend_info> all(
      detail::query<std::size_t>(kerf_saved_model_get_backend_count, model.get()));
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto raw =
        detail::query_info<kerf_backend_info>(kerf_saved_model_get_backend_info, model.get(), i);
    all[i] = {raw.name, raw.version};
  }
  return all;
}

}  // namespace kerf

#endif  // KERF_BACKEND_HPP
