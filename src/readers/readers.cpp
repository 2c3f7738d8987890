#include "ropekit/readers.hpp"

#include <fstream>
#include <memory>
#include <set>

#include "ropekit/gguf.hpp"
#ifndef ROPEKIT_WITHOUT_JSON
#include "ropekit/config.hpp"
#endif

namespace ropekit::readers {
namespace {

namespace fs = std::filesystem;

bool is_named_gguf(const fs::path& path) {
  return detail::lower_case(detail::utf8_of(path.extension())) == ".gguf";
}

// Looking into a pipe would use up its bytes.
bool is_gguf(const fs::path& path) {
  std::error_code ignored;
  if (is_named_gguf(path)) return true;
  if (!fs::is_regular_file(path, ignored)) return false;
  char magic[5]{};
  std::make_unique<std::ifstream>(path, std::ios::binary)->read(magic, 4);
  return std::string_view(magic) == "GGUF";
}

// Without projectors, and parts after the first.
std::set<fs::path> gguf_models_in(const fs::path& folder) {
  std::set<fs::path> models;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string name = detail::utf8_of(entry->path().stem());
    const std::size_t of = name.rfind("-of-");
    const bool is_later_part =
        of != std::string::npos && of + 9 == name.size() && !name.substr(0, of).ends_with("-00001");
    if (is_named_gguf(entry->path()) && !is_later_part && !detail::has_word(name, "mmproj")) {
      models.insert(entry->path());
    }
  }
  return models;
}

#ifdef ROPEKIT_WITHOUT_JSON
Error no_config_reader(const std::string& label) {
  return detail::labelled({ErrorCode::unsupported,
                           "this ropekit was built without nlohmann_json, so it reads only GGUF"},
                          label);
}
#endif

}  // namespace

Result<Model> load_model(const fs::path& file_or_folder, const LoadOptions& options) {
  std::error_code ignored;
  const fs::path file = detail::config_file_of(file_or_folder);
  if (file != file_or_folder && !fs::exists(file, ignored)) {
    const std::set<fs::path> models = gguf_models_in(file_or_folder);
    if (models.size() == 1) return load_gguf(*models.begin(), options);
    if (models.size() > 1) {
      return detail::labelled(
          detail::make_error(ErrorCode::io, "it holds {} GGUF models; name one", models.size()),
          detail::utf8_of(file_or_folder));
    }
  }
  if (is_gguf(file)) return load_gguf(file, options);
#ifdef ROPEKIT_WITHOUT_JSON
  return no_config_reader(detail::utf8_of(file));
#else
  return load_config(file, options);
#endif
}

Result<Model> parse_config([[maybe_unused]] std::string_view text, const std::string& label,
                           [[maybe_unused]] const LoadOptions& options) {
#ifdef ROPEKIT_WITHOUT_JSON
  return no_config_reader(label);
#else
  return ropekit::parse_config(text, label, options);
#endif
}

Result<Model> parse_gguf(const GgufMetadata& metadata, const std::string& label,
                         const LoadOptions& options) {
  return ropekit::parse_gguf(metadata, label, options);
}

}  // namespace ropekit::readers
