// What else lies in checkpoints' folders. ropekit reads none of it, and says what to load instead.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "ropekit/read/files.hpp"

namespace ropekit::detail {

struct OtherFormat {
  std::string_view files;  // names and extensions, in lower case and with spaces between
  std::string_view keys;   // the JSON has all of these
  const char* title;
  const char* instead = "the config.json of the model that it was made from";

  std::string refusal() const {
    return message("{}, which ropekit does not read; load {}", title, instead);
  }
};

inline constexpr const char* config_beside = "the config.json that belongs beside it";

// In a folder, the first row that fits is named.
inline constexpr OtherFormat other_formats[] = {
    {"genai_config.json", "model search", "an ONNX Runtime GenAI config"},
    {"mlc-chat-config.json", "model_type model_config conv_template", "an MLC config"},
    {"", "unk_token layer_norm_epsilon", "a CTranslate2 config"},
    {"adapter_config.json", "peft_type", "a PEFT adapter's config",
     "the config.json of its base_model_name_or_path"},
    {"", "schemaVersion layers", "an Ollama manifest",
     "the GGUF file in blobs/ that its layer of type application/vnd.ollama.image.model names"},
    {"", "model_format model_family", "an Ollama config blob", "the model's GGUF blob"},
    {"modelfile", "", "an Ollama Modelfile", "the GGUF file that its FROM line names"},
    {".pte", "", "an ExecuTorch program", "the params.json that it was exported with"},
    {".onnx .ort", "", "an ONNX graph"},
    {".tflite .litertlm .task", "", "a LiteRT model"},
    {".engine .plan", "", "a TensorRT engine", config_beside},
    {".nemo", "", "a NeMo archive"},
    {".yaml .yml", "", "a YAML config, such as litgpt's or NeMo's"},
    {"", "weight_map", "an index of weights", config_beside},
    {".safetensors .pt .pth .bin .npz", "", "a file of weights",
     "the config.json or params.json that belongs beside it"}};

inline bool is_named_as(const OtherFormat& format, const std::filesystem::path& file) {
  return is_among(lower_case(utf8_of(file.filename())), format.files) ||
         is_among(lower_case(utf8_of(file.extension())), format.files);
}

// For a file that is not JSON.
inline Status check_not_other_format(const std::filesystem::path& file) {
  for (const OtherFormat& format : other_formats) {
    if (!format.keys.empty() || !is_named_as(format, file)) continue;
    return make_error(ErrorCode::unsupported, "it is {}", format.refusal().c_str());
  }
  return {};
}

// Adds to the error for a config.json that is not there what its folder has in its place.
inline Error explain_missing_config(const std::filesystem::path& file, const Error& cause) {
  std::error_code error;
  if (file.filename() != "config.json" || std::filesystem::exists(file, error)) return cause;
  for (const OtherFormat& format : other_formats) {
    for (std::filesystem::directory_iterator entry(file.parent_path(), error), end; entry != end;
         entry.increment(error)) {
      if (!is_named_as(format, entry->path())) continue;
      return make_error(cause.code, "{}. The folder has {}", cause.message,
                        format.refusal().c_str());
    }
  }
  return cause;
}

}  // namespace ropekit::detail
