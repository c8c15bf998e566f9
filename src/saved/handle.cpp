// The C API of saved models.
#include "executable/handle.hpp"

#include <kerf/backend.h>

#include "interface/conversions.hpp"
#include "interface/graph.hpp"
#include "saved/model.hpp"

using namespace kerf::impl;
using namespace kerf::impl::saved;

struct kerf_saved_model {
  explicit kerf_saved_model(Source source) : model(std::move(source)) {
    for (const auto& [tensor, data] : model.manifest().constants) {
      constants.push_back(to_c(tensor));
      constant_data.push_back(model.container().piece(data).data());
    }
  }

  Model model;
  // What kerf_saved_model_info points to.
  std::vector<kerf_logical_tensor> constants;
  std::vector<const void*> constant_data;
};

namespace {

bool wants_cache(const kerf_save_options* options) {
  const kerf_save_options chosen = read_options(options, "options");
  check_reserved(chosen.reserved);
  return chosen.portable_only == 0;
}

// What is not a model at all may be of any size.
Source copy_of_model(Bytes bytes) {
  check_header(bytes);
  return copy_of(bytes);
}

kerf_open_mode open_mode(const kerf_open_options* options) {
  const kerf_open_options chosen = read_options(options, "options");
  check_reserved(chosen.reserved);
  return checked_enum(chosen.mode, KERF_OPEN_IN_PLACE, "an open mode");
}

}  // namespace

kerf_status kerf_executable_save(const kerf_executable* executable, const char* path,
                                 const kerf_save_options* options) {
  return guarded([&] {
    const Executable& source = required(executable, "executable").executable;
    const std::string name(required_text(path, "path"));
    const bool with_cache = wants_cache(options);
    const auto write = [&] {
      AtomicFile file(name);
      save(source, with_cache, file);
      file.commit();
    };
    with_context(write, "cannot save \"", name, "\"");
  });
}

kerf_status kerf_executable_save_to_blob(const kerf_executable* executable,
                                         const kerf_save_options* options, kerf_blob** blob) {
  return guarded([&] {
    const Executable& source = required(executable, "executable").executable;
    kerf_blob*& result = required(blob, "blob");
    StringSink sink;
    save(source, wants_cache(options), sink);
    result = new kerf_blob{std::move(sink.text)};
  });
}

kerf_status kerf_saved_model_open(kerf_saved_model** model, const char* path,
                                  const kerf_open_options* options) {
  return guarded([&] {
    kerf_saved_model*& result = required(model, "model");
    const std::string name(required_text(path, "path"));
    const bool copies = open_mode(options) == KERF_OPEN_COPY;
    const auto open = [&] {
      const Source file = map_file(name);
      return new kerf_saved_model(copies ? copy_of_model(file.bytes) : file);
    };
    result = with_context(open, "cannot open the saved model \"", name, "\"");
  });
}

kerf_status kerf_saved_model_open_buffer(kerf_saved_model** model, const void* data, size_t size,
                                         const kerf_open_options* options) {
  return guarded([&] {
    kerf_saved_model*& result = required(model, "model");
    require_array(data, size, "data");
    const Bytes bytes(static_cast<const std::byte*>(data), size);
    const bool in_place = open_mode(options) == KERF_OPEN_IN_PLACE;
    if (in_place && reinterpret_cast<uintptr_t>(data) % kPieceAlignment != 0) {
      fail(KERF_INVALID_ARGUMENT, "a buffer that is opened in place must be aligned to ",
           kPieceAlignment, " bytes");
    }
    const auto open = [&] {
      return new kerf_saved_model(in_place ? Source{bytes} : copy_of_model(bytes));
    };
    result = with_context(open, "cannot open the saved model in the buffer");
  });
}

void kerf_saved_model_destroy(kerf_saved_model* model) { delete model; }

kerf_status kerf_saved_model_get_info(const kerf_saved_model* model, kerf_saved_model_info* info) {
  return guarded([&] {
    const Manifest& manifest = required(model, "model").model.manifest();
    write_info(info, {.format_version = model->model.container().version(),
                      .engine_kind = manifest.engine_kind,
                      .saved_by = manifest.saved_by.c_str(),
                      .constant_count = model->constants.size(),
                      .constants = model->constants.data(),
                      .constant_data = model->constant_data.data()});
  });
}

kerf_status kerf_saved_model_get_backend_count(const kerf_saved_model* model, size_t* count) {
  return guarded([&] {
    required(count, "count") = required(model, "model").model.manifest().backends.size();
  });
}

kerf_status kerf_saved_model_get_backend_info(const kerf_saved_model* model, size_t index,
                                              kerf_backend_info* info) {
  return guarded([&] {
    const StoredBackend& backend =
        item_at(required(model, "model").model.manifest().backends, index, "back end");
    write_info(info, {.name = backend.name.c_str(), .version = backend.version.c_str()});
  });
}

kerf_status kerf_saved_model_get_graph(const kerf_saved_model* model, kerf_graph** graph) {
  return guarded([&] {
    const Model& source = required(model, "model").model;
    kerf_graph*& result = required(graph, "graph");
    result = new kerf_graph{source.graph()};
  });
}

kerf_status kerf_saved_model_has_cache_for(const kerf_saved_model* model, const kerf_engine* engine,
                                           int* usable) {
  return guarded([&] {
    const Model& source = required(model, "model").model;
    required(usable, "usable") = source.cache_for(required(engine, "engine").engine) != nullptr;
  });
}

kerf_status kerf_executable_load(kerf_executable** executable, const kerf_saved_model* model,
                                 const kerf_engine* engine, const kerf_load_options* options) {
  return guarded([&] {
    kerf_executable*& result = required(executable, "executable");
    const Model& source = required(model, "model").model;
    const kerf_load_options given = read_options(options, "options");
    check_reserved(given.reserved);
    const std::vector<Engine> engines = read_engines(engine, given.placement);
    ExecutableOptions chosen = source.options_for(engines, read_placement(given.placement, engines),
                                                  given.drop_saved_pins != 0);
    chosen.callbacks = read_options(given.callbacks, "callbacks");
    const auto load = [&] {
      return new kerf_executable(source.graph_for(engines), engines, std::move(chosen));
    };
    const std::string missing = source.backends_missing_from(offers_of(engines));
    result = missing.empty() ? load() : with_context(load, missing);
  });
}
