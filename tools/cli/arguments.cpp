#include "arguments.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

#include "cpp_names.hpp"
#include "ropekit/config/text.hpp"

namespace ropekit::cli {

const char* const help = R"(ropekit: rotary position embeddings, from a checkpoint's config.json

usage: ropekit plan CONFIG [--json] [--svg FILE]     show the plan of every layer
       ropekit apply CONFIG IN OUT [--layer N]       rotate q and k in a safetensors file
       ropekit positions CONFIG REQUEST.json         print a prompt's multimodal positions
       ropekit emit CONFIG [--namespace NAME]        print a header of constexpr plans
       ropekit table CONFIG OUT --rows N [--layout vllm|onnx|transformers] [--layer N]
                                                     write cos/sin tables as safetensors
       ropekit --help | --version

CONFIG is a config.json, or the folder that holds one. Any file may be a pipe; - stands for
standard input, or as OUT for standard output.

IN holds q and optionally k ([tokens, heads, head_dim]; F32, F16 or BF16), and positions
([tokens] or [axes, tokens]; I32 or I64). OUT is IN with q and k rotated, and may be the same file.

REQUEST.json holds input_ids, and optionally attention_mask, image_grid_thw, video_grid_thw and
second_per_grid_ts.

options of plan, apply, emit and table:
  --seq-len N      the sequence length, for schemes that depend on it
                   (default: a short one; for apply and table, the largest position plus one)
  --numerics MODE  exact (default) or transformers
  --lenient        warn and use unscaled RoPE if the scaling block is malformed or unsupported

exit status: 0 success, 1 bad input, 2 bad usage
)";

namespace {

using detail::did_you_mean;
using detail::is_among;
using detail::printable;
using detail::words_of;

struct Command {
  std::string_view name;
  const char* files;
  std::string_view options;
};

constexpr Command commands[] = {
    {"plan", "CONFIG", "--json --svg --seq-len --numerics --lenient"},
    {"apply", "CONFIG IN OUT", "--layer --seq-len --numerics --lenient"},
    {"positions", "CONFIG REQUEST.json", ""},
    {"table", "CONFIG OUT", "--rows --layout --layer --seq-len --numerics --lenient"},
    {"emit", "CONFIG", "--namespace --seq-len --numerics --lenient"}};

Error misuse(const char* pattern, const auto&... values) {
  return detail::argument_error(pattern, detail::as_piece(values)...);
}

Result<std::int64_t> parse_number(std::string_view option, std::string_view text, std::int64_t low,
                                  std::int64_t high) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size() && value >= low && value <= high) {
    return value;
  }
  return misuse("{} is \"{}\"; it must be a whole number from {} to {}", printable(option),
                printable(text), low, high);
}

Status set_option(std::string_view option, std::string_view value, Arguments& arguments) {
  if (option == "--seq-len") {
    const auto length = parse_number(option, value, 1, max_sequence_length);
    ROPEKIT_TRY(length);
    arguments.sequence_length = *length;
  } else if (option == "--rows") {
    const auto rows = parse_number(option, value, 1, max_sequence_length);
    ROPEKIT_TRY(rows);
    arguments.rows = *rows;
  } else if (option == "--layout") {
    if (!is_among(value, "vllm onnx transformers")) {
      return misuse("--layout is \"{}\"; it must be vllm, onnx or transformers", printable(value));
    }
    arguments.layout = value;
  } else if (option == "--layer") {
    const auto layer = parse_number(option, value, 0, std::numeric_limits<int>::max());
    ROPEKIT_TRY(layer);
    arguments.layer = static_cast<int>(*layer);
  } else if (option == "--numerics") {
    if (!is_among(value, "exact transformers")) {
      return misuse("--numerics is \"{}\"; it must be exact or transformers", printable(value));
    }
    arguments.numerics = value == "exact" ? Numerics::exact : Numerics::transformers;
  } else if (option == "--namespace") {
    if (const std::string fault = namespace_fault(value); !fault.empty()) {
      return misuse("--namespace is \"{}\"; {}", printable(value), fault);
    }
    arguments.name_space = value;
  } else {
    arguments.svg = value;
  }
  return {};
}

Result<Arguments> parse_command(const Command& command, std::span<const std::string_view> words) {
  Arguments arguments{.command = std::string(command.name)};
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const std::string_view option = word.substr(0, word.find('='));
    if (word == "-") {
      const bool is_output = words_of(command.files).back() == "OUT" &&
                             arguments.files.size() + 1 == words_of(command.files).size();
      arguments.files.emplace_back(is_output ? "/dev/stdout" : "/dev/stdin");
    } else if (!word.starts_with('-')) {
      arguments.files.emplace_back(word);
    } else if (!is_among(option, command.options)) {
      return misuse("{} has no option {}{}", arguments.command, printable(option),
                    did_you_mean(option, command.options));
    } else if (is_among(option, "--json --lenient")) {
      if (option != word) return misuse("{} takes no value", printable(option));
      (option == "--json" ? arguments.json : arguments.lenient) = true;
    } else if (option != word) {
      ROPEKIT_TRY(set_option(option, word.substr(option.size() + 1), arguments));
    } else if (i + 1 < words.size() && !words[i + 1].starts_with("--")) {
      ROPEKIT_TRY(set_option(option, words[++i], arguments));
    } else {
      return misuse("{} needs a value", printable(option));
    }
  }
  if (command.name == "table" && !arguments.rows) return misuse("table needs --rows");
  if (arguments.files.size() == words_of(command.files).size()) return arguments;
  return misuse("{} takes {}, but got {} file names", arguments.command, command.files,
                arguments.files.size());
}

}  // namespace

Result<Arguments> parse_arguments(std::span<const std::string_view> words) {
  if (words.empty()) return misuse("no command is given");
  const auto asks_for_help = [](std::string_view word) { return is_among(word, "--help -h"); };
  if (words[0] == "help" || std::any_of(words.begin(), words.end(), asks_for_help)) {
    return Arguments{.command = "--help"};
  }
  if (words[0] == "--version") return Arguments{.command = "--version"};
  for (const Command& command : commands) {
    if (command.name == words[0]) return parse_command(command, words.subspan(1));
  }
  return misuse("there is no command \"{}\"{}", printable(words[0]),
                did_you_mean(words[0], "plan apply positions emit table"));
}

}  // namespace ropekit::cli
