// Opens, inspects, loads and runs a saved model, whose checksums it first mends.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <charconv>
#include <cstring>

#include "fuzz/exercise.hpp"

namespace kerf::fuzz {
namespace {

// The offsets in the header, from doc/saved_format.md.
enum Field : uint8_t {
  kFileSize = 16,
  kManifestOffset = 24,
  kManifestSize = 32,
  kTableOffset = 40,
  kTableChecksum = 48,
  kHeaderChecksum = 56,
  kHeaderEnd = 64,
};

uint64_t get(std::string_view file, size_t offset) {
  uint64_t value = 0;
  std::memcpy(&value, file.data() + offset, sizeof(value));
  return value;
}

void set(std::string& file, size_t offset, uint64_t value) {
  std::memcpy(file.data() + offset, &value, sizeof(value));
}

bool has_manifest(std::string_view file) {
  return file.size() >= kHeaderEnd && get(file, kManifestOffset) >= kHeaderEnd &&
         get(file, kManifestOffset) <= file.size();
}

// No input is longer than one block.
void mend_checksums(std::string& file) {
  if (file.size() < kHeaderEnd) return;
  const uint64_t table = get(file, kTableOffset);
  if (table >= kHeaderEnd && table <= file.size() - sizeof(uint64_t)) {
    set(file, table, XXH3_64bits(file.data() + kHeaderEnd, table - kHeaderEnd));
    set(file, kTableChecksum, XXH3_64bits(file.data() + table, file.size() - table));
  }
  set(file, kHeaderChecksum, XXH3_64bits(file.data(), kHeaderChecksum));
}

// With its key and quotes.
std::string_view first_fingerprint(std::string_view manifest) {
  constexpr std::string_view kKey = R"("fingerprint":")";
  const size_t begin = std::min(manifest.find(kKey), manifest.size());
  const size_t end = manifest.find('"', begin + kKey.size());
  return manifest.substr(begin, end == std::string_view::npos ? 0 : end + 1 - begin);
}

std::string own_fingerprint() {
  graph one_op;
  one_op.add("ReLU", {one_op.input(data_type::f32, {1})});
  const std::string file = executable(one_op, engine(engine_kind::cpu)).save_to_buffer();
  return std::string(first_fingerprint(manifest_of(file)));
}

// Else only the build that made an input would look into its cache.
void claim_cache(std::string& file) {
  static const std::string kOwn = own_fingerprint();
  std::string manifest = manifest_of(file);
  const std::string_view found = first_fingerprint(manifest);
  if (found.find("Kerf") == std::string_view::npos || found == kOwn) return;
  manifest.replace(found.data() - manifest.data(), found.size(), kOwn);
  file = with_manifest(before_manifest(file), manifest);
}

// The options may give dims and symbols that the graph leaves open.
bool has_small_shapes(std::string_view manifest) {
  for (const std::string_view key : {R"("shape":)", R"("value":)"}) {
    for (size_t at = manifest.find(key); at != std::string_view::npos;
         at = manifest.find(key, at)) {
      double product = 1;
      for (at += key.size(); at < manifest.size() && manifest[at] != '"'; ++at) {
        int64_t number = 0;
        const char* end =
            std::from_chars(&manifest[at], std::to_address(manifest.end()), number).ptr;
        product *= static_cast<double>(std::max<int64_t>(number, 1));
        if (end != &manifest[at]) at = end - manifest.data() - 1;
      }
      if (product > kMostElements) return false;
    }
  }
  return true;
}

void read_constants(const kerf::saved_model& model, std::string_view file) {
  for (const auto& [logical, data] : model.constants()) {
    const std::string_view bytes(static_cast<const char*>(data), logical.bytes());
    require(file.find(bytes) != std::string_view::npos, "a constant's data is not in the file");
  }
}

}  // namespace

std::string manifest_of(std::string_view file) {
  if (!has_manifest(file)) return "";
  return std::string(file.substr(get(file, kManifestOffset), get(file, kManifestSize)));
}

std::string before_manifest(std::string_view file) {
  return has_manifest(file) ? std::string(file.substr(0, get(file, kManifestOffset))) : "";
}

std::string with_manifest(std::string body, std::string_view manifest) {
  const auto pad = [&] { body.append(-body.size() % kHeaderEnd, '\0'); };
  pad();
  set(body, kManifestOffset, body.size());
  set(body, kManifestSize, manifest.size());
  body += manifest;
  pad();
  set(body, kTableOffset, body.size());
  body.append(sizeof(uint64_t), '\0');
  set(body, kFileSize, body.size());
  return body;
}

bool saved_model(std::string_view input) {
  std::string file(input);
  claim_cache(file);
  mend_checksums(file);
  // In a block of its exact size, so that the sanitizer sees a read past its end.
  const SmallMachine machine;
  const engine& cpu = machine.cpu();
  const auto size = static_cast<int64_t>(file.size());
  const tensor block = tensor::allocate({0, data_type::u8, {size}}, cpu);
  std::ranges::copy(file, block.data<char>());

  bool has_run = false;
  attempt([&] {
    const auto model = kerf::saved_model::from_buffer(block.data(), size, open_mode::in_place);
    insist("an open model can be inspected", [&] {
      require(model.format_version() == 1, "there is only one format");
      read_constants(model, file);
      model.has_cache_for(cpu);
    });
    const Survey found = survey(model.graph(), cpu);
    if (!found.small || !has_small_shapes(manifest_of(file))) return;
    const load_options options{.callbacks = stand_in_callbacks()};
    const executable loaded(model, cpu, options);
    has_run = exercise(loaded, cpu, !found.loops);
    insist("what was loaded can be saved and loaded again", [&] {
      const std::string again = loaded.save_to_buffer();
      const executable reloaded(kerf::saved_model::from_buffer(again.data(), again.size()), cpu,
                                options);
      require(reloaded.inputs().size() == loaded.inputs().size() &&
                  reloaded.outputs().size() == loaded.outputs().size(),
              "saving changed the ports");
    });
  });
  return has_run;
}

}  // namespace kerf::fuzz
