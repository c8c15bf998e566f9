#include "report/graphviz.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>
#include <system_error>

#include "case/failure.hpp"

namespace benchdnn {
namespace {

[[noreturn]] void give_up(const std::string& message) { throw Failure(State::kFailed, message); }

// Unlike a pipe, it cannot fill up or break while the other side is busy or gone.
class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& content = "") {
    if (file_ == nullptr || std::fputs(content.c_str(), file_.get()) == EOF ||
        std::fseek(file_.get(), 0, SEEK_SET) != 0) {
      give_up("cannot write a temporary file for Graphviz");
    }
  }

  int descriptor() const { return fileno(file_.get()); }

  std::string content() const {
    const off_t size = lseek(descriptor(), 0, SEEK_END);
    std::string bytes(std::max<off_t>(size, 0), '\0');
    if (pread(descriptor(), bytes.data(), bytes.size(), 0) != size) {
      give_up("cannot read what Graphviz wrote");
    }
    return bytes;
  }

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> file_{std::tmpfile(), std::fclose};
};

}  // namespace

std::string draw_with_graphviz(const std::string& text, const std::string& format) {
  const TemporaryFile input(text);
  const TemporaryFile picture;
  const TemporaryFile complaints;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, picture.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, complaints.descriptor(), STDERR_FILENO);
  std::string program = "dot";
  std::string flag = "-T" + format;
  const std::array<char*, 3> arguments{program.data(), flag.data(), nullptr};
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    give_up(concat("cannot run Graphviz's dot (", std::generic_category().message(error),
                   "): install Graphviz, or ask for a .dot file"));
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    give_up("Graphviz's dot failed: " + complaints.content());
  }
  return picture.content();
}

}  // namespace benchdnn
