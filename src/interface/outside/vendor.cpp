// Reads a back end's description, from the caller or from its library.
#include "interface/outside/vendor.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <map>
#include <mutex>
#include <set>

#include "interface/engine.hpp"
#include "interface/outside/custom_op.hpp"

using namespace kerf::impl;

struct kerf_backend {
  std::shared_ptr<const Vendor> vendor;
};

namespace {

size_t next_instance(const KernelMaker& maker) {
  static std::mutex mutex;
  static auto* const counts = new std::map<std::pair<std::string, std::string>, size_t>;
  const std::scoped_lock lock(mutex);
  return (*counts)[{maker.name, maker.version}]++;
}

// Nothing else in a struct of another version can be read.
void check_version(const kerf_backend_def& def) {
  if (def.struct_size < offsetof(kerf_backend_def, engine_kinds)) {
    fail(KERF_INVALID_ARGUMENT, "the struct_size of `def` must be the struct's sizeof, not ",
         def.struct_size);
  }
  if (def.interface_version == KERF_BACKEND_INTERFACE_VERSION) return;
  fail(KERF_UNSUPPORTED, "it is for version ", def.interface_version,
       " of the back end interface, and Kerf ", kerf_version(), " has version ",
       KERF_BACKEND_INTERFACE_VERSION);
}

void read_patterns_and_passes(const kerf_backend_def& def, Vendor& vendor) {
  std::set<std::string> names;
  const auto new_name = [&](const char* text, const char* field) {
    std::string name = read_name(text, field);
    if (names.insert(name).second) return name;
    fail(KERF_INVALID_ARGUMENT, "two of its patterns and passes have the name ", name);
  };
  for (const kerf_pattern& pattern : read_list(def.patterns, def.pattern_count, "patterns")) {
    const std::string name = new_name(pattern.name, "a pattern's name");
    const auto parse = [&] { return parse_claim(required_text(pattern.text, "text")); };
    vendor.patterns.push_back(
        {{name, with_context(parse, "the pattern ", name)}, pattern.declines});
  }
  for (const kerf_pass& pass : read_list(def.passes, def.pass_count, "passes")) {
    const std::string name = new_name(pass.name, "a pass's name");
    check_reserved(pass.reserved);
    if (pass.run == nullptr) fail(KERF_INVALID_ARGUMENT, "`run` is null in the pass ", name);
    vendor.passes.push_back({name, text_or_empty(pass.description),
                             checked_enum(pass.stage, KERF_STAGE_BEFORE_BUILD, "a stage"),
                             pass.run});
  }
}

void read_vendor(const kerf_backend_def& given, Vendor& vendor) {
  const kerf_backend_def def = read_options(&given, "def");
  vendor.maker = {.name = read_name(def.name, "name"),
                  .version = text_or_empty(def.version),
                  .context = def.context,
                  .compile = def.compile,
                  .takes_strides = def.takes_strides != 0};
  vendor.engine_kinds = def.engine_kinds;
  vendor.declines = def.declines;
  const auto read_rest = [&] {
    check_reserved(def.reserved);
    read_patterns_and_passes(def, vendor);
    if (def.compile == nullptr && (def.declines != nullptr || def.pattern_count != 0)) {
      fail(KERF_INVALID_ARGUMENT, "it takes ops, but its `compile` is null");
    }
  };
  with_context(read_rest, "the back end ", vendor.maker.name);
  vendor.maker.instance = next_instance(vendor.maker);
}

// From now on the vendor destroys the context.
void adopt_context(const kerf_backend_def& def, Vendor& vendor) {
  if (def.struct_size < offsetof(kerf_backend_def, destroy) + sizeof(def.destroy)) return;
  vendor.maker.context = def.context;
  vendor.destroy = def.destroy;
}

std::shared_ptr<const Vendor> load_vendor(const std::string& path, const char* settings) {
  // The loader searches for a bare name, and takes a relative one for any that it loaded by it.
  std::error_code error;
  const std::filesystem::path file = std::filesystem::absolute(path, error);
  if (error) fail(KERF_FILE_ERROR, error.message());
  const size_t ops_before = custom_op_count();
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(KERF_FILE_ERROR, dlerror());
  const auto vendor = std::make_shared<Vendor>();
  vendor->library.reset(library, dlclose);
  auto* entry =
      reinterpret_cast<decltype(&kerf_backend_entry)>(dlsym(library, "kerf_backend_entry"));
  if (entry == nullptr) {
    fail(KERF_INVALID_FORMAT, "it is not a back end for Kerf: it lacks kerf_backend_entry");
  }
  const kerf_backend_def* def = nullptr;
  const char* message = nullptr;
  const kerf_status status = entry(KERF_BACKEND_INTERFACE_VERSION, settings, &def, &message);
  // Its custom ops need it for good, even if their functions are a program's copies of inline ones.
  if (custom_op_count() != ops_before) dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  check_answer(status, message);
  check_version(required(def, "*def"));
  adopt_context(*def, *vendor);
  read_vendor(*def, *vendor);
  return vendor;
}

}  // namespace

kerf_status kerf_backend_load(kerf_backend** backend, const char* path, const char* settings) {
  return guarded([&] {
    kerf_backend*& result = required(backend, "backend");
    const std::string name(required_text(path, "path"));
    const auto load = [&] { return load_vendor(name, settings != nullptr ? settings : ""); };
    result = new kerf_backend{with_context(load, "cannot load the back end \"", name, "\"")};
  });
}

kerf_status kerf_backend_create(kerf_backend** backend, const kerf_backend_def* def) {
  return guarded([&] {
    kerf_backend*& result = required(backend, "backend");
    check_version(required(def, "def"));
    const auto vendor = std::make_shared<Vendor>();
    read_vendor(*def, *vendor);
    result = new kerf_backend{vendor};
    adopt_context(*def, *vendor);
  });
}

void kerf_backend_destroy(kerf_backend* backend) { delete backend; }

kerf_status kerf_backend_get_info(const kerf_backend* backend, kerf_backend_info* info) {
  return guarded([&] {
    const KernelMaker& maker = required(backend, "backend").vendor->maker;
    write_info(info, {.name = maker.name.c_str(), .version = maker.version.c_str()});
  });
}

kerf_status kerf_engine_attach_backend(kerf_engine* engine, const kerf_backend* backend) {
  return guarded(
      [&] { attach(required(backend, "backend").vendor, required(engine, "engine").engine); });
}
