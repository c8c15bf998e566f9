// Gives each fuzz target its committed inputs.
#include "fuzz/targets.hpp"

int main() {
  using namespace kerf::fuzz;
  std::cout << std::unitbuf;
  for (const Target& target : kTargets) {
    bool has_run = false;
    for (const std::filesystem::path& file : inputs_of(target)) {
      std::cout << target.name << ": " << file.filename().string();
      const bool runs = target.test(read_file(file));
      std::cout << (runs ? " runs\n" : "\n");
      require(runs || !file.filename().string().starts_with("seed_"), "a seed must run a graph");
      has_run = has_run || runs;
    }
    require(has_run, "no input of ", target.name, " runs a graph");
  }
}
