#include "host_kernels/host_module.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "host_kernels/machine.hpp"

namespace kerf::host {
namespace {

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Each begins a line with KERNEL(threads), its name and its parameters.
std::map<std::string, HostKernel> find_kernels(std::string_view source) {
  constexpr std::string_view kMark = "\nKERNEL(";
  std::map<std::string, HostKernel> kernels;
  for (size_t begin = source.find(kMark); begin != std::string::npos;) {
    const size_t end = source.find(kMark, begin + 1);
    const std::string_view text = source.substr(begin, end - begin).substr(kMark.size());
    const size_t name = text.find(' ') + 1;
    const size_t open = text.find('(');
    const auto has = [&](std::string_view word) { return text.find(word) != std::string::npos; };
    kernels[std::string(text.substr(name, open - name))] = {
        .parameter_count =
            static_cast<size_t>(std::ranges::count(text.substr(0, text.find(')', open)), '*')),
        .max_threads = static_cast<uint32_t>(std::stoul(std::string(text.substr(0, name)))),
        .synchronizes = has("BARRIER") || has("shuffle") || has("_matrices")};
    begin = end;
  }
  return kernels;
}

std::string translation_unit(const std::string& source,
                             const std::map<std::string, HostKernel>& kernels) {
  static const auto& shim = *new std::string(read_file(KERF_HOST_KERNELS_SOURCE "/services.hpp") +
                                             read_file(KERF_HOST_KERNELS_SOURCE "/shim.inc"));
  std::string text = shim + source;
  for (const auto& [entry, kernel] : kernels) {
    text += "extern \"C\" void call_" + entry + "(const KerfPointer* p) { " + entry + "(";
    for (size_t i = 0; i < kernel.parameter_count; ++i) {
      text += (i == 0 ? "p[" : ", p[") + std::to_string(i) + "]";
    }
    text += "); }\n";
  }
  return text;
}

// Signed overflow in an index is left to wrap, so that it shows as a wrong address.
void run_compiler(const std::string& stem) {
  std::vector<std::string> words{KERF_HOST_COMPILER, "-O0", "-w", "-pipe", "-shared", "-fPIC"};
  words.insert(words.end(), {"-fwrapv", "-ffp-contract=off", "-fno-exceptions", "-nostdlib",
                             "-fno-asynchronous-unwind-tables", stem + ".cpp", "-o", stem + ".so",
                             "-lm", "-lc"});
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const std::string log = stem + ".log";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0644);
  pid_t child = 0;
  int status = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status == 0 && waitpid(child, &status, 0) != child) status = -1;
  const std::string messages = read_file(log).substr(0, 4000);
  std::remove(log.c_str());
  if (status != 0) throw std::runtime_error("cannot compile " + stem + ".cpp\n" + messages);
}

// Other processes may be filling the cache too, so files get their names only when they are whole.
std::string build(const std::string& text) {
  mkdir(KERF_HOST_KERNELS_CACHE, 0755);
  const std::string stem =
      KERF_HOST_KERNELS_CACHE "/" + std::to_string(std::hash<std::string>{}(text));
  if (read_file(stem + ".cpp") == text) return stem + ".so";
  const std::string draft = stem + "-" + std::to_string(getpid());
  std::ofstream(draft + ".cpp") << text;
  run_compiler(draft);
  for (const char* ending : {".so", ".cpp"}) {
    std::rename((draft + ending).c_str(), (stem + ending).c_str());
  }
  return stem + ".so";
}

template <class Function>
void look_up(void* library, const std::string& name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name.c_str()));
  if (function == nullptr) throw std::runtime_error("the compiled kernels lack " + name);
}

}  // namespace

const HostModule& HostModule::compile(const std::string& source) {
  static std::mutex mutex;
  // Never destroyed, because kernels may run while the process ends.
  static auto& modules = *new std::map<std::string, HostModule>;
  const std::scoped_lock lock(mutex);
  if (const auto found = modules.find(source); found != modules.end()) return found->second;

  HostModule module;
  module.kernels_ = find_kernels(source);
  void* library = dlopen(build(translation_unit(source, module.kernels_)).c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  void (*connect)(Services*) = nullptr;
  look_up(library, "kerf_connect", connect);
  connect(&services());
  for (auto& [entry, kernel] : module.kernels_) look_up(library, "call_" + entry, kernel.call);
  return modules[source] = std::move(module);
}

const HostKernel* HostModule::find(const std::string& entry) const {
  const auto found = kernels_.find(entry);
  return found != kernels_.end() ? &found->second : nullptr;
}

}  // namespace kerf::host
