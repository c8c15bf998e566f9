// The fuzz targets. Each takes any bytes, and aborts if Kerf breaks a promise. See doc/testing.md.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

namespace kerf::fuzz {

// Each returns whether the input got as far as running a graph.
bool graph_json(std::string_view input);
bool driver_flags(std::string_view input);
bool saved_model(std::string_view input);
bool api_calls(std::string_view input);

struct Target {
  std::string_view name;
  bool (*test)(std::string_view input);
};
inline constexpr std::array<Target, 4> kTargets{{{"graph_json", graph_json},
                                                 {"driver_flags", driver_flags},
                                                 {"saved_model", saved_model},
                                                 {"api_calls", api_calls}}};

// Its seeds, and the inputs that once failed.
inline std::vector<std::filesystem::path> inputs_of(const Target& target) {
  const std::filesystem::path tests = KERF_TESTS_FOLDER;
  std::vector<std::filesystem::path> files;
  const auto add_folder = [&](const std::filesystem::path& folder) {
    for (const auto& entry : std::filesystem::directory_iterator(folder)) files.push_back(entry);
  };
  if (target.test == graph_json) {
    files = {tests / "flow/loop.json", tests / "backends/dense.json"};
    add_folder(tests / "random/cases");
  }
  if (target.test == saved_model) files = {tests / "api/format_1.kerf"};
  add_folder(tests / "fuzz/inputs" / target.name);
  std::ranges::sort(files);
  return files;
}

inline std::string read_file(const std::filesystem::path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

template <class... Parts>
void require(bool holds, const Parts&... what_is_wrong) {
  if (holds) return;
  ((std::cerr << "BROKEN: ") << ... << what_is_wrong) << '\n';
  std::abort();
}

// ---- What the mutators know of the inputs ----

// An input of driver_flags is a command line, and then the files of these names.
inline constexpr std::string_view kBetweenParts = "\n---\n";
inline constexpr std::array kDriverFiles{"case.json", "batch", "inner"};
std::vector<std::string> split_at(std::string_view text, std::string_view separator);

// An input of api_calls has one of these names on each line, and then its arguments.
std::vector<std::string_view> call_names();

// These take a saved model's bytes. The first two give "" where the header points to no manifest.
std::string manifest_of(std::string_view file);
std::string before_manifest(std::string_view file);
// `body` has the header and the pieces. The target mends the checksums.
std::string with_manifest(std::string body, std::string_view manifest);

}  // namespace kerf::fuzz
