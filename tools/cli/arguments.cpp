#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <stdexcept>
#include <utility>

#include "cpp_names.hpp"
#include "ropekit/core/version.hpp"
#include "ropekit/model/named_scheme.hpp"
#include "text.hpp"

namespace ropekit::cli {
namespace {

constexpr const char* footer =
    R"(MODEL is a config.json, a params.json, a GGUF file, or a folder that holds one.
Any other file than GGUF may be a pipe; - is standard input, or as OUT standard output.
Exit status: 0 success, 1 bad input, 2 bad usage, 3 diff or check found something,
4 check found nothing in a dump that could not have shown it.)";

// An option's value. Whatever reads it throws this, and Command::option names the option.
struct BadValue : std::runtime_error {
  using runtime_error::runtime_error;
};

// CLI11's own conversion would read 010 as 8.
std::int64_t whole_number(const std::string& text, std::int64_t low, std::int64_t high) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && *end == 0 && value >= low && value <= high) return value;
  throw BadValue{message("it must be a whole number from {} to {}", low, high)};
}

double real_number(const std::string& text) {
  if (is_among(text, "true false")) return text == "true" ? 1 : 0;
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (!text.empty() && *end == 0 && std::isfinite(value)) return value;
  throw BadValue{message("\"{}\" is not a number", printable(text))};
}

std::string one_of(const std::string& text, const char* names) {
  if (is_among(text, names)) return text;
  const auto words = split(names);
  std::string allowed = "it must be " + words[0];
  for (std::size_t i = 1; i < words.size(); ++i) {
    allowed.append(i + 1 < words.size() ? ", " : " or ").append(words[i]);
  }
  throw BadValue{allowed};
}

// "yarn,factor=4,truncate=false". A list has colons between its values.
Scaling scaling_of(const std::string& text) {
  const std::vector<std::string> parts = split(text, ',');
  std::map<std::string, std::vector<double>> values;
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const std::size_t equals = parts[i].find('=');
    if (equals == std::string::npos) throw BadValue{"it must read SCHEME,KEY=VALUE,..."};
    for (const std::string& value : split(parts[i].substr(equals + 1) + ':', ':')) {
      values[parts[i].substr(0, equals)].push_back(real_number(value));
    }
  }
  const std::string name = parts.empty() ? "" : parts[0];
  const Result<Scaling> scaling = make_scaling(name == "none" ? "default" : name, values);
  if (!scaling) throw BadValue{scaling.error().message};
  return *scaling;
}

// Declares one command, whose words go into `to`.
class Command {
 public:
  Command(CLI::App& app, const char* name, const char* purpose, Arguments& to)
      : app_(*app.add_subcommand(name, purpose)), to_(to) {
    app_.allow_extras()->footer(footer);
    file("MODEL", to.model, "a config, a GGUF file or a folder");
    option("--pairing", "half|adjacent", "in place of the model's", [&to](const std::string& text) {
      to.options.pairing =
          one_of(text, "half adjacent") == "half" ? Pairing::half : Pairing::adjacent;
    });
    option("--theta", "X", "in place of the model's", [&to](const std::string& text) {
      to.options.theta = real_number(text);
      if (*to.options.theta <= 0) throw BadValue{"it must be positive"};
    });
    option("--scaling", "SCHEME[,KEY=VALUE...]",
           "in place of the model's: none, or linear,factor=4",
           [&to](const std::string& text) { to.options.scaling = scaling_of(text); });
    text("--like", "TYPE", "read the model as this known type or GGUF architecture",
         to.options.like);
    app_.add_option("--ignore", to.options.ignore, "read this key as absent; may be repeated")
        ->type_name("KEY")
        ->allow_extra_args(false);
    flag("--lenient", "warn of what is in doubt, and read on as transformers or llama.cpp would",
         [&to] { to.options.policy = Policy::lenient; });
  }

  Command& option(const std::string& name, const char* value, const char* help,
                  const std::function<void(const std::string&)>& read) {
    const auto checked = [name, read](const std::string& text) {
      if (text.starts_with("--")) throw CLI::ValidationError(name + " needs a value");
      try {
        read(text);
      } catch (const BadValue& bad) {
        throw CLI::ValidationError(message("{} is \"{}\"; {}", name, printable(text), bad.what()));
      }
    };
    app_.add_option_function<std::string>(name, checked, help)->type_name(value)->take_last();
    return *this;
  }

  Command& text(const char* name, const char* value, const char* help, std::string& target) {
    return option(name, value, help, [&target](const std::string& text) { target = text; });
  }

  Command& flag(const char* name, const char* help, const std::function<void()>& set) {
    app_.add_flag_callback(name, set, help)->disable_flag_override();
    return *this;
  }

  Command& file(const std::string& name, std::string& target, const char* help) {
    const auto set = [&target, name](const std::string& path) {
      target = path != "-" ? path : name == "OUT" ? "/dev/stdout" : "/dev/stdin";
    };
    app_.add_option_function<std::string>(name, set, help)->type_name("")->required();
    return *this;
  }

  Command& json() {
    return flag("--json", "print JSON", [&to = to_] { to.json = true; });
  }

  Command& svg(const char* help) {
    option("--svg", "FILE", help, [&to = to_](const std::string& path) { to.svg = path; });
    return force();
  }

  Command& output(const char* help) { return file("OUT", to_.output, help).force(); }

  Command& force() {
    return flag("--force", "replace a file that this command could not have written",
                [&to = to_] { to.force = true; });
  }

  Command& layer() {
    return option("--layer", "N", "the layer, from 0", [&to = to_](const std::string& text) {
      to.layer = static_cast<int>(whole_number(text, 0, std::numeric_limits<int>::max()));
    });
  }

  Command& length() {
    return option("--seq-len", "N", "the sequence length, for schemes that depend on it",
                  [&to = to_](const std::string& text) {
                    to.options.sequence_length = whole_number(text, 1, max_sequence_length);
                  });
  }

  Command& numerics() {
    return option("--numerics", "exact|transformers", "how to round; exact by default",
                  [&to = to_](const std::string& text) {
                    const bool is_exact = one_of(text, "exact transformers") == "exact";
                    to.options.numerics = is_exact ? Numerics::exact : Numerics::transformers;
                  });
  }

  Command& layout(const char* names, const char* help) {
    return option("--layout", "NAME", help,
                  [&to = to_, names](const std::string& text) { to.layout = one_of(text, names); });
  }

  Command& tensors() {
    layout("thd htd bthd bhtd flat",
           "thd, htd, bthd, bhtd or flat: the order of batch, tokens, heads and dims");
    option("--start", "N", "the first position, for a file without positions",
           [&to = to_](const std::string& text) {
             to.start = whole_number(text, -max_position, max_position);
           });
    text("--positions", "NAME", "their tensor, or a .npy file", to_.positions);
    text("--q", "NAME", "the tensor of queries, if it is not q; or none", to_.q);
    return text("--k", "NAME", "the tensor of keys, if it is not k; or none", to_.k);
  }

 private:
  CLI::App& app_;
  Arguments& to_;
};

void declare_commands(CLI::App& app, Arguments& to) {
  constexpr const char* formats = "safetensors, .npz, .npy or a folder of .npy files";
  Command(app, "plan", "show the plan of every layer", to)
      .json()
      .svg("draw the wavelengths")
      .length()
      .numerics();
  Command(app, "diff", "say how two models rotate differently", to)
      .file("OTHER", to.input,
            "another MODEL; --pairing, --theta, --scaling and --like leave it alone")
      .json()
      .length();
  Command(app, "check", "name the mistake in an engine's rotation", to)
      .file("DUMP", to.input, formats)
      .json()
      .svg("draw measured against expected wavelengths")
      .layer()
      .length()
      .tensors()
      .text("--q-rotated", "NAME", "q after the rotation, or a .npy file", to.q_rotated)
      .text("--k-rotated", "NAME", "k after the rotation, or a .npy file", to.k_rotated);
  Command(app, "vectors", "write golden vectors for an engine in any language", to)
      .output("safetensors, or .npz")
      .layer();
  Command(app, "apply", "rotate the q and k in a file", to)
      .file("IN", to.input, formats)
      .output("IN with q and k rotated; may be IN")
      .layer()
      .length()
      .numerics()
      .tensors();
  Command(app, "positions", "print a prompt's multimodal positions", to)
      .file("REQUEST", to.input, "JSON with input_ids, and the grids that the processor gave");
  Command(app, "emit", "print a header of constexpr plans", to)
      .option("--namespace", "NAME", "in place of ropekit_plans",
              [&to](const std::string& name) {
                if (const std::string fault = namespace_fault(name); !fault.empty()) {
                  throw BadValue{fault};
                }
                to.name_space = name;
              })
      .length()
      .numerics();
  Command(app, "table", "write cos/sin tables", to)
      .output("safetensors, or .npz")
      .option(
          "--rows", "N", "the number of positions; required",
          [&to](const std::string& text) { to.rows = whole_number(text, 1, max_sequence_length); })
      .layout("vllm onnx transformers", "vllm (the default), onnx or transformers")
      .layer()
      .length()
      .numerics();
}

Error misuse(const std::string& text) { return bad_argument("{}", text.c_str()); }

Status check_leftovers(const CLI::App& command) {
  for (const std::string& word : command.remaining()) {
    if (word == "--") continue;
    if (!word.starts_with('-') || word == "-") {
      return misuse(
          message("{} has one file name too many: {}", command.get_name(), printable(word)));
    }
    std::string options;
    for (const CLI::Option* option : command.get_options()) options += option->get_name() + " ";
    const std::string name = word.substr(0, word.find('='));
    return misuse(message("{} has no option {}{}", command.get_name(), printable(name),
                          did_you_mean(name, options)));
  }
  return {};
}

}  // namespace

Result<Arguments> parse_arguments(std::span<char* const> words) {
  Arguments arguments;
  CLI::App app("ropekit: rotary position embeddings, from a checkpoint", "ropekit");
  app.require_subcommand(1)->footer(footer)->set_version_flag("--version", version);
  app.get_formatter()->column_width(36);
  declare_commands(app, arguments);
  if (words.empty()) return misuse("no command is given");
  if (std::string_view(words[0]) == "--version") {
    return Arguments{.answer = message("ropekit {}\n", version)};
  }

  std::string names;
  const CLI::App* command = nullptr;
  for (const CLI::App* candidate : std::as_const(app).get_subcommands({})) {
    names += candidate->get_name() + " ";
    const bool is_topic = words.size() > 1 && std::string_view(words[0]) == "help";
    if (candidate->get_name() == words[is_topic ? 1 : 0]) command = candidate;
  }
  const auto asks_for_help = [](const char* word) { return is_among(word, "--help -h"); };
  if (std::string_view(words[0]) == "help" ||
      std::any_of(words.begin(), words.end(), asks_for_help)) {
    return Arguments{.answer = command != nullptr ? command->help("ropekit") : app.help()};
  }
  if (command == nullptr) {
    return misuse(message("there is no command \"{}\"{}", printable(words[0]),
                          did_you_mean(words[0], names)));
  }
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    ROPEKIT_TRY(check_leftovers(*command));
    return misuse(printable(error.what(), 400));
  }
  ROPEKIT_TRY(check_leftovers(*command));
  arguments.command = command->get_name();
  if (arguments.command == "table" && arguments.rows == 0) return misuse("table needs --rows");
  return arguments;
}

}  // namespace ropekit::cli
