// Makes a sequence of calls of the C API. Each line has a name, and then words that choose
// arguments.
#include <map>

#include "fuzz/arguments.hpp"
#include "ops/op_def.hpp"

namespace kerf::fuzz {
namespace {

constexpr size_t kMostCalls = 64;

constexpr std::array<std::string_view, 4> kGraphs{
    R"({"graph":[{"id":0,"kind":"MatMul","inputs":[{"id":0,"dtype":"f32","shape":[2,3]},
      {"id":1,"dtype":"f32","shape":[3,4],"property_type":"constant"}],"outputs":[{"id":2}]},
      {"id":1,"kind":"ReLU","inputs":[{"id":2}],"outputs":[{"id":3}]}]})",
    R"({"graph":[{"id":0,"kind":"Exp","inputs":[{"id":0,"dtype":"f32","shape":["n[1..9]",2]}],
      "outputs":[{"id":1}]},{"id":1,"kind":"Wildcard","inputs":[{"id":1}],"outputs":[{"id":2}]},
      {"id":2,"kind":"Add","inputs":[{"id":1},{"id":2,"dtype":"f32"}],"outputs":[{"id":3}]}]})",
    R"({"graph":[{"id":0,"kind":"Add","inputs":[{"id":0,"dtype":"f32","shape":[2,2]},
      {"id":1,"dtype":"f32","shape":[],"property_type":"host_scalar"}],"outputs":[{"id":2}]},
      {"id":1,"kind":"Assign","inputs":[{"id":0},{"id":2}],"outputs":[]},
      {"id":2,"kind":"MatMul","inputs":[{"id":0},{"id":2}],"outputs":[{"id":3}]}]})",
    R"({"graph":[{"id":0,"kind":"If","inputs":[{"id":0,"dtype":"boolean","shape":[]}],
      "outputs":[{"id":3}],"graphs":{"else":{"graph":[],"results":[{"id":1}]},"then":{"graph":[
      {"id":1,"kind":"Tanh","inputs":[{"id":1,"dtype":"f32","shape":[3]}],"outputs":[{"id":2}]}],
      "results":[{"id":2}]}}}]})"};

// Fails on purpose where `context` is not null.
kerf_status run_callback(void* context, const kerf_op_call* call, const char** message) {
  if (context != nullptr) {
    *message = call->op_name;
    return KERF_RUNTIME_ERROR;
  }
  stand_in_callbacks().run(op_call(*call));
  return KERF_SUCCESS;
}

kerf_status infer_callback(void*, const kerf_op_call* call, kerf_logical_tensor* outputs,
                           const char**) {
  for (size_t port = 0; port < call->output_count; ++port) {
    outputs[port] = completed(outputs[port], 2).get();
  }
  return KERF_SUCCESS;
}

class Session : Arguments {
 public:
  using Call = void (*)(Session& s);
  static const std::map<std::string_view, Call>& calls();

  void perform(std::string_view line) {
    const std::vector<std::string> words = split_at(line, " ");
    const auto call = calls().find(words[0]);
    words_.assign(words.begin() + 1, words.end());
    // What the call was given is freed, so that Kerf cannot keep pointing to it.
    if (call != calls().end()) attempt([&] { call->second(*this); });
    arguments_.clear();
  }

  bool has_run = false;

 private:
  // ---- Options ----

  const kerf_op_callbacks* callbacks() {
    const int64_t change = number();
    return sized<kerf_op_callbacks>({.context = change == 1 ? this : nullptr,
                                     .run = change == 2 ? nullptr : run_callback,
                                     .infer = change == 3 ? nullptr : infer_callback});
  }
  const kerf_placement* placement() {
    if (!strays()) return nullptr;
    const auto engines = list([&] { return static_cast<const kerf_engine*>(cpu()); });
    const auto pins = list([&] { return kerf_pin{id(), cpu(), text({"", "cpu", "cuda"})}; });
    return sized<kerf_placement>(
        {0, engines.count, engines.data, pins.count, pins.data, number(), cpu()});
  }
  const kerf_shapes* shapes_for(const std::vector<logical_tensor>& known,
                                const std::vector<logical_tensor>& results) {
    const auto inputs = ports(known, true);
    const auto outputs = ports(results, false);
    const auto values = symbols();
    const auto places = list([&] { return kerf_location{id(), cpu()}; });
    return sized<kerf_shapes>({0, inputs.count, inputs.data, outputs.count, outputs.data,
                               values.count, values.data, places.count, places.data});
  }
  const kerf_shapes* shapes_for(kerf_executable* compiled) {
    if (compiled == nullptr) return nullptr;
    const auto whole = view<executable>(compiled);
    std::vector<logical_tensor> results = whole.outputs();
    for (const tap& each : whole.taps()) {
      if (!strays()) results.push_back(whole.tap(each.name));
    }
    return shapes_for(whole.inputs(), results);
  }
  const kerf_executable_options* executable_options(const std::vector<partition>& parts) {
    std::vector<logical_tensor> inputs =
        parts.empty() ? std::vector<logical_tensor>() : parts[0].inputs();
    kerf_executable_options options{0, choice<kerf_compile_mode>(), choice<kerf_policy>(), flag(),
                                    flag()};
    std::vector<logical_tensor> bound;
    std::erase_if(inputs, [&](const logical_tensor& port) {
      const bool binds = (port.property() == property::constant) != strays();
      if (binds) bound.push_back(completed(port, 2));
      return binds;
    });
    const auto constants = tensors(bound);
    // Borrowed memory must outlive the executable, even if a tensor owns it.
    if (options.borrow_constants != 0)
      lent_.insert(lent_.end(), pool<kerf_tensor>().begin(), pool<kerf_tensor>().end());
    const auto taps = list([&] { return kerf_tap{name(), id()}; });
    options.constant_count = constants.count;
    options.constants = constants.data;
    options.tap_count = taps.count;
    options.taps = taps.data;
    options.shapes = strays() ? shapes_for(inputs, {}) : nullptr;
    options.callbacks = callbacks();
    options.cache_bytes = index();
    options.nesting_limit = flag();
    options.placement = placement();
    return sized(options);
  }
  bool may_compile(const std::vector<partition>& parts) {
    const Survey found = survey(parts);
    may_loop_ |= found.loops;
    return found.small;
  }

  // ---- Calls of several steps ----

  void set_attribute() {
    kerf_op* node = pick<kerf_op>();
    std::vector<std::string_view> names;
    std::vector<std::string_view> choices;
    if (const impl::OpDef* def =
            node != nullptr ? impl::find_op_def(op_view(node).kind()) : nullptr) {
      for (const impl::AttrDef& attr : def->attrs) {
        names.push_back(attr.name);
        choices.insert(choices.end(), attr.choices.begin(), attr.choices.end());
      }
    }
    const char* key = text(names);
    const auto real = [&] { return static_cast<float>(number()) / 2; };
    const size_t type = below(7);
    if (type == 0) call(kerf_op_set_attr_int, With{node, key, size()});
    if (type == 1) call(kerf_op_set_attr_bool, With{node, key, flag()});
    if (type == 2) call(kerf_op_set_attr_float, With{node, key, real()});
    if (type == 3) call(kerf_op_set_attr_string, With{node, key, text(choices)});
    if (type == 4) {
      const auto values = list([&] { return size(); });
      call(kerf_op_set_attr_ints, With{node, key, values.data, values.count});
    }
    if (type == 5) {
      const auto values = list(real);
      call(kerf_op_set_attr_floats, With{node, key, values.data, values.count});
    }
    if (type == 6) {
      kerf_attr attr{sizeof(attr)};
      if (!call(kerf_op_get_attr, With{pick<kerf_op>(), index(), &attr})) return;
      if (strays()) attr.type = choice<kerf_attr_type>();
      call(kerf_op_set_attr, With{node, sized(attr)});
    }
  }

  void compile() {
    kerf_partition* part = pick<kerf_partition>();
    const auto known = view<partition>(part);
    if (part != nullptr && !may_compile({known})) return;
    const auto inputs =
        part != nullptr ? ports(known.inputs(), true) : Array<kerf_logical_tensor>();
    const auto outputs = part != nullptr ? ports(known.outputs(), false) : inputs;
    make(kerf_compiled_partition_destroy, kerf_partition_compile,
         With{part, cpu(), inputs.data, inputs.count, outputs.data, outputs.count,
              sized<kerf_compile_options>({0, flag(), strays()})});
  }

  void execute() {
    kerf_compiled_partition* handle = pick<kerf_compiled_partition>();
    const auto compiled = view<compiled_partition>(handle);
    if (!is_quick(compiled.steps())) return;
    const auto inputs = tensors(compiled.inputs());
    const auto outputs = tensors(compiled.outputs());
    has_run |= call(kerf_compiled_partition_execute,
                    With{handle, queue(), inputs.data, inputs.count, outputs.data, outputs.count,
                         sized(with_scratch<kerf_execute_options>(compiled.scratch_bytes()))});
  }

  // With the tensors that some plan asks for, which may be another executable's.
  void run() {
    kerf_executable* compiled = pick<kerf_executable>();
    const auto planned = view<plan>(pick<kerf_plan>());
    if (may_loop_ || !is_quick(planned.steps())) return;
    const auto inputs = tensors(planned.inputs());
    const auto outputs = tensors(planned.outputs());
    auto options = with_scratch<kerf_run_options>(planned.scratch_bytes());
    const auto values = strays() ? symbols() : array(planned.symbols());
    options.symbol_count = values.count;
    options.symbols = values.data;
    has_run |= call(kerf_executable_run, With{compiled, queue(), inputs.data, inputs.count,
                                              outputs.data, outputs.count, sized(options)});
  }

  bool may_loop_ = false;
};

const std::map<std::string_view, Session::Call>& Session::calls() {
  static const std::map<std::string_view, Call> kCalls{
      {"destroy", [](Session& s) { s.destroy(); }},
      {"size_from_symbol",
       [](Session& s) {
         call(kerf_size_from_symbol,
              With{&s.symbolic_size_, s.name(), s.number(), s.number() + uint64_t{9}});
       }},
      {"size_from_text",
       [](Session& s) {
         call(kerf_size_from_text,
              With{&s.symbolic_size_, s.text({"n", "2*n+1", "min(n,m)/2", "n[2..2]", "n-"})});
       }},
      {"size_get_text",
       [](Session& s) { call(kerf_size_get_text, With{s.size(), s.result<const char*>()}); }},
      {"logical_tensor_init",
       [](Session& s) {
         const kerf_logical_tensor port = s.described();
         call(kerf_logical_tensor_init,
              With{s.result<kerf_logical_tensor>(), port.id, port.data_type, port.rank, +port.dims,
                   s.strays() ? nullptr : port.strides});
       }},

      {"op_create",
       [](Session& s) {
         std::vector<std::string_view> kinds;
         for (const impl::OpDef& def : impl::all_op_defs()) kinds.push_back(def.kind);
         s.make(kerf_op_destroy, kerf_op_create, With{s.id(), s.text(kinds), s.name()});
       }},
      {"op_add_input",
       [](Session& s) { call(kerf_op_add_input, With{s.pick<kerf_op>(), s.keep(s.described())}); }},
      {"op_add_output",
       [](Session& s) {
         call(kerf_op_add_output, With{s.pick<kerf_op>(), s.keep(s.described())});
       }},
      {"op_set_attr", [](Session& s) { s.set_attribute(); }},
      {"op_set_graph",
       [](Session& s) {
         const char* name = s.text({"then", "else", "condition", "body"});
         const auto results = s.list([&] { return s.described(); });
         const auto parameters = s.list([&] { return s.described(); });
         call(kerf_op_set_graph,
              With{s.pick<kerf_op>(), name, s.pick<kerf_graph>(), parameters.data, parameters.count,
                   results.data, results.count});
       }},
      {"op_queries",
       [](Session& s) {
         s.query(kerf_op_get_info);
         s.query(kerf_op_get_input);
         s.query(kerf_op_get_output);
         call(kerf_op_find_attr, With{s.pick<kerf_op>(), s.text({"axis"}), s.sized<kerf_attr>()});
       }},

      {"graph_create", [](Session& s) { s.make(kerf_graph_destroy, kerf_graph_create, With<>()); }},
      {"graph_from_json",
       [](Session& s) {
         const std::string_view json = kGraphs[s.below(kGraphs.size())];
         const auto text = s.array(std::vector<char>(json.begin(), json.end()));
         s.make(kerf_graph_destroy, kerf_graph_create_from_json, With{text.data, text.count});
       }},
      {"graph_to_json",
       [](Session& s) {
         kerf_graph* whole = s.pick<kerf_graph>();
         if (s.make(kerf_blob_destroy, kerf_graph_to_json, With{whole}))
           check_rereading(view<graph>(whole));
       }},
      {"graph_add_op",
       [](Session& s) {
         const auto whole = view<graph>(s.pick<kerf_graph>());
         const std::string before = whole.get() != nullptr ? whole.to_json() : "";
         if (call(kerf_graph_add_op, With{whole.get(), s.pick<kerf_op>()})) return;
         require(whole.to_json() == before, "a refused op left a trace");
       }},
      {"graph_add_listed_op",
       [](Session& s) {
         const kerf_op* const* listed = nullptr;
         size_t count = 0;
         if (!call(kerf_op_list_get_data, With{s.pick<kerf_op_list>(), &listed, &count}) ||
             count == 0)
           return;
         call(kerf_graph_add_op, With{s.pick<kerf_graph>(), listed[s.below(count)]});
       }},
      {"graph_mark_output",
       [](Session& s) { call(kerf_graph_mark_output, With{s.pick<kerf_graph>(), s.id()}); }},
      {"graph_set_math_mode",
       [](Session& s) {
         call(kerf_graph_set_math_mode,
              With{s.pick<kerf_graph>(), s.choice<kerf_math_mode>(), s.flag()});
       }},
      {"graph_set_pass_enabled",
       [](Session& s) {
         kerf_pass_info pass{sizeof(pass), "none"};
         call(kerf_engine_get_pass_info, With{s.cpu(), s.index(), &pass});
         call(kerf_graph_set_pass_enabled,
              With{s.pick<kerf_graph>(), s.text({pass.name}), s.flag()});
       }},
      {"graph_queries",
       [](Session& s) {
         kerf_graph* whole = s.pick<kerf_graph>();
         call(kerf_graph_get_logical_tensor, With{whole, s.id(), s.result<kerf_logical_tensor>()});
         call(kerf_graph_get_producer, With{whole, s.id(), s.result<uint64_t>()});
         call(kerf_graph_new_id, With{whole, s.result<uint64_t>()});
         s.make(kerf_op_list_destroy, kerf_graph_get_ops, With{whole});
         s.make(kerf_state_list_destroy, kerf_graph_get_states, With{whole});
       }},
      {"graph_extract",
       [](Session& s) {
         kerf_graph* whole = s.pick<kerf_graph>();
         const auto chosen = s.ids();
         const auto outputs = s.ids();
         const auto* options = s.sized<kerf_extract_options>({0, outputs.count, outputs.data});
         s.make(kerf_graph_destroy, kerf_graph_extract_graph,
                With{whole, chosen.data, chosen.count, options});
         s.make(kerf_partition_destroy, kerf_graph_extract_partition,
                With{whole, s.cpu(), chosen.data, chosen.count, options});
       }},
      {"graph_from_partition",
       [](Session& s) {
         s.make(kerf_graph_destroy, kerf_graph_create_from_partition,
                With{s.pick<kerf_partition>()});
       }},

      {"graph_partition",
       [](Session& s) {
         s.make(kerf_partition_list_destroy, kerf_graph_partition,
                With{s.pick<kerf_graph>(), s.cpu(),
                     s.sized<kerf_partition_options>({0, s.choice<kerf_policy>(), s.flag()})});
       }},
      {"partition_list_get",
       [](Session& s) {
         s.make(kerf_partition_destroy, kerf_partition_list_get,
                With{s.pick<kerf_partition_list>(), s.index()});
       }},
      {"partition_from_op",
       [](Session& s) {
         s.make(kerf_partition_destroy, kerf_partition_create_from_op,
                With{s.pick<kerf_op>(), s.cpu()});
       }},
      {"partition_queries",
       [](Session& s) {
         s.query(kerf_partition_get_info);
         s.make(kerf_op_list_destroy, kerf_partition_get_ops, With{s.pick<kerf_partition>()});
         s.make(kerf_partition_list_destroy, kerf_partition_get_nested,
                With{s.pick<kerf_partition>(), s.text({"then", "else", "body"})});
       }},
      {"compile", [](Session& s) { s.compile(); }},
      {"compiled_queries",
       [](Session& s) {
         s.query(kerf_compiled_partition_get_info);
         s.query(kerf_compiled_partition_get_logical_tensor);
         s.query(kerf_compiled_partition_get_step_info);
         s.make(kerf_state_list_destroy, kerf_compiled_partition_get_states,
                With{s.pick<kerf_compiled_partition>()});
         s.query(kerf_state_list_get_info);
       }},
      {"execute", [](Session& s) { s.execute(); }},

      {"executable_create",
       [](Session& s) {
         kerf_graph* whole = s.pick<kerf_graph>();
         const auto parts = view<graph>(whole).partition(s.machine_.cpu(), policy::max, INT32_MAX);
         if (!s.may_compile(parts)) return;
         s.make(kerf_executable_destroy, kerf_executable_create,
                With{whole, s.cpu(), s.executable_options(parts)});
       }},
      {"executable_from_partition",
       [](Session& s) {
         const auto part = view<partition>(s.pick<kerf_partition>());
         if (!s.may_compile({part})) return;
         s.make(kerf_executable_destroy, kerf_executable_create_from_partition,
                With{part.get(), s.cpu(), s.executable_options({part})});
       }},
      {"executable_queries",
       [](Session& s) {
         s.query(kerf_executable_get_info);
         s.query(kerf_executable_get_cache_info);
         call(kerf_executable_get_tap,
              With{s.pick<kerf_executable>(), s.name(), s.result<kerf_logical_tensor>()});
         s.make(kerf_partition_destroy, kerf_executable_get_partition,
                With{s.pick<kerf_executable>(), s.index()});
       }},
      {"plan",
       [](Session& s) {
         kerf_executable* compiled = s.pick<kerf_executable>();
         s.make(kerf_plan_destroy, kerf_executable_plan, With{compiled, s.shapes_for(compiled)});
       }},
      {"plan_queries",
       [](Session& s) {
         s.query(kerf_plan_get_info);
         s.query(kerf_plan_get_logical_tensor);
         s.query(kerf_plan_get_step_info);
         s.make(kerf_state_list_destroy, kerf_plan_get_states, With{s.pick<kerf_plan>()});
       }},
      {"prewarm",
       [](Session& s) {
         kerf_executable* compiled = s.pick<kerf_executable>();
         call(kerf_executable_prewarm, With{compiled, s.queue(), s.shapes_for(compiled)});
       }},
      {"run", [](Session& s) { s.run(); }},

      {"save",
       [](Session& s) {
         s.make(kerf_blob_destroy, kerf_executable_save_to_blob,
                With{s.pick<kerf_executable>(),
                     s.sized<kerf_save_options>({0, s.flag(), s.strays()})});
       }},
      {"open",
       [](Session& s) {
         const char* data = nullptr;
         size_t size = 0;
         if (!call(kerf_blob_get_data, With{s.pick<kerf_blob>(), &data, &size})) return;
         // A model may use the bytes where they are.
         const char* copy = s.blocks_.emplace_back(data, data + size).data();
         s.make(kerf_saved_model_destroy, kerf_saved_model_open_buffer,
                With{copy, size - s.below(size + 1),
                     s.sized<kerf_open_options>({0, s.choice<kerf_open_mode>(), s.strays()})});
       }},
      {"model_queries",
       [](Session& s) {
         s.query(kerf_saved_model_get_info);
         call(kerf_saved_model_has_cache_for,
              With{s.pick<kerf_saved_model>(), s.cpu(), s.result<int>()});
         s.make(kerf_graph_destroy, kerf_saved_model_get_graph, With{s.pick<kerf_saved_model>()});
       }},
      {"load",
       [](Session& s) {
         s.make(kerf_executable_destroy, kerf_executable_load,
                With{s.pick<kerf_saved_model>(), s.cpu(),
                     s.sized<kerf_load_options>(
                         {0, s.callbacks(), s.placement(), s.flag(), s.strays()})});
       }},

      {"explain_plan",
       [](Session& s) {
         s.make(kerf_explanation_destroy, kerf_explanation_create_from_plan,
                With{s.pick<kerf_plan>()});
       }},
      {"explain_partitions",
       [](Session& s) {
         const auto parts =
             s.list([&]() -> const kerf_partition* { return s.pick<kerf_partition>(); });
         const auto compiled = s.list(
             [&]() -> const kerf_compiled_partition* { return s.pick<kerf_compiled_partition>(); });
         s.make(kerf_explanation_destroy, kerf_explanation_create_from_partitions,
                With{parts.data, parts.count, compiled.data, compiled.count});
       }},
      {"explanation_queries",
       [](Session& s) {
         s.make(kerf_blob_destroy, kerf_explanation_render,
                With{s.pick<kerf_explanation>(),
                     s.sized<kerf_render_options>(
                         {0, s.choice<kerf_explanation_format>(), s.flag()})});
         s.query(kerf_explanation_get_info);
         s.query(kerf_explanation_get_partition);
         s.query(kerf_explanation_get_op);
         s.query(kerf_explanation_get_copy);
         s.query(kerf_explanation_get_reason);
         call(kerf_explanation_get_step,
              With{s.pick<kerf_explanation>(), s.index(), s.index(), s.sized<kerf_step_info>()});
       }},

      {"engine_create",
       [](Session& s) {
         // A GPU's would load its driver.
         const auto kind = static_cast<kerf_engine_kind>(s.strays() ? 3 : KERF_ENGINE_CPU);
         call(kerf_engine_get_device_info, With{kind, s.index(), s.sized<kerf_device_info>()});
         s.make(kerf_engine_destroy, kerf_engine_create,
                With{kind, s.sized<kerf_engine_options>(
                               {0, s.index(), s.strays() ? s.sized<kerf_allocator>() : nullptr})});
       }},
      {"stream_create",
       [](Session& s) {
         s.make(kerf_stream_destroy, kerf_stream_create,
                With{s.cpu(), s.sized<kerf_stream_options>(
                                  {0, s.choice<kerf_native_stream_kind>(), s.flag()})});
       }},
      {"event_create",
       [](Session& s) {
         s.make(kerf_event_destroy, kerf_event_create,
                With{s.cpu(), s.sized<kerf_event_options>({0, s.flag(), s.strays()})});
       }},
      {"event_record",
       [](Session& s) { call(kerf_stream_record_event, With{s.queue(), s.pick<kerf_event>()}); }},
      {"event_wait",
       [](Session& s) {
         call(kerf_stream_wait_event, With{s.queue(), s.pick<kerf_event>()});
         call(kerf_event_is_reached, With{s.pick<kerf_event>(), s.result<int>()});
         call(kerf_event_get_elapsed,
              With{s.pick<kerf_event>(), s.pick<kerf_event>(), s.result<double>()});
       }},
      {"profile_create",
       [](Session& s) { s.make(kerf_profile_destroy, kerf_profile_create, With{s.cpu()}); }},
      {"profile_queries",
       [](Session& s) {
         s.query(kerf_profile_get_record);
         if (s.strays()) call(kerf_profile_clear, With{s.pick<kerf_profile>()});
       }},
      {"tensor_create", [](Session& s) { s.wrap(s.described()); }},
      {"tensor_allocate",
       [](Session& s) {
         s.make(kerf_tensor_destroy, kerf_tensor_allocate,
                With{s.keep(s.described()), s.machine_.cpu().get()});
       }},
      {"tensor_set_data",
       [](Session& s) {
         const auto target = view<tensor>(s.pick<kerf_tensor>());
         call(kerf_tensor_set_data, With{target.get(), s.memory(target.logical().bytes())});
       }},
      {"copy",
       [](Session& s) {
         call(kerf_stream_copy, With{s.queue(), s.pick<kerf_tensor>(), s.pick<kerf_tensor>()});
       }},
      {"invalidate",
       [](Session& s) {
         call(kerf_constant_cache_invalidate,
              With{view<tensor>(s.pick<kerf_tensor>()).data(), s.index() - 1});
       }},
      {"cache_clear", [](Session& s) { call(kerf_cache_clear, With{s.choice<kerf_cache>()}); }},
      {"cache_set_capacity",
       [](Session& s) { call(kerf_cache_set_capacity, With{s.choice<kerf_cache>(), s.index()}); }},
  };
  return kCalls;
}

}  // namespace

std::vector<std::string_view> call_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, call] : Session::calls()) names.push_back(name);
  return names;
}

bool api_calls(std::string_view input) {
  // Each input starts alike, whatever the last one set.
  for (const kerf_cache cache : {KERF_CACHE_COMPILE, KERF_CACHE_CONSTANT}) {
    check(kerf_cache_set_capacity(cache, 64 * kMostBytes));
  }
  std::vector<std::string> lines = split_at(input, "\n");
  lines.resize(std::min(lines.size(), kMostCalls));
  Session session;
  for (const std::string& line : lines) session.perform(line);
  return session.has_run;
}

}  // namespace kerf::fuzz
