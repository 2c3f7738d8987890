#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <sstream>
#include <utility>

#include "emit.hpp"
#include "layers.hpp"
#include "messages.hpp"
#include "ropekit/core/version.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit::cli {
namespace {

constexpr const char* footer =
    R"(MODEL is a config.json, a params.json, a GGUF file, or a folder that holds one.
Any other file than GGUF may be a pipe; - is standard input, or as OUT standard output.
Exit status: 0 success, 1 bad input, 2 bad usage, 3 diff or check found something,
4 check found nothing in a dump that could not have shown it.)";

// CLI11 would take the next option as the value of one that has none.
void refuse_option_as_value(const std::string& text) {
  if (text.starts_with("--")) throw CLI::ValidationError("it needs a value");
}

// CLI11 would read 010 as 8.
std::string as_decimal(const std::string& text) {
  const std::size_t sign = text.starts_with('-') ? 1 : 0;
  if (text.size() == sign || text.find_first_not_of("0123456789", sign) != std::string::npos) {
    throw CLI::ValidationError(fmt::format("\"{}\" is not a whole number", text));
  }
  const std::size_t first = std::min(text.find_first_not_of('0', sign), text.size() - 1);
  return text.substr(0, sign) + text.substr(first);
}

// CLI11 would take NaN, and would round twice, by way of long double.
double real_number(const std::string& text) {
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (!text.empty() && *end == 0 && std::isfinite(value)) return value;
  throw CLI::ValidationError(fmt::format("\"{}\" is not a number", text));
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::istringstream rest(text);
  std::vector<std::string> parts;
  for (std::string part; std::getline(rest, part, separator);) parts.push_back(part);
  return parts;
}

// Reads "yarn,factor=4,truncate=false". A list has colons between its values.
Scaling scaling_of(const std::string& text) {
  const std::vector<std::string> parts = split(text, ',');
  std::map<std::string, std::vector<double>> values;
  for (std::size_t i = 1; i < parts.size(); ++i) {
    const std::size_t equals = parts[i].find('=');
    if (equals == std::string::npos) {
      throw CLI::ValidationError(fmt::format("\"{}\" must read SCHEME,KEY=VALUE,...", text));
    }
    for (const std::string& value : split(parts[i].substr(equals + 1) + ':', ':')) {
      values[parts[i].substr(0, equals)].push_back(real_number(value));
    }
  }
  const std::string name = parts.empty() ? "" : parts[0];
  const Result<Scaling> scaling = make_scaling(name == "none" ? "default" : name, values);
  if (!scaling) throw CLI::ValidationError(scaling.error().message);
  return *scaling;
}

// Declares one command, whose words go into `to`.
class Command {
 public:
  using Reader = std::function<void(const std::string&)>;

  Command(CLI::App& app, const char* name, const char* purpose, Arguments& to)
      : app_(*app.add_subcommand(name, purpose)), to_(to) {
    file("MODEL", to.model, "a config, a GGUF file or a folder");
    choice("--pairing", {"half", "adjacent"}, "in place of the model's", [&to](const auto& text) {
      to.options.pairing = text == "half" ? Pairing::half : Pairing::adjacent;
    });
    option("--theta", "X", "in place of the model's", [&to](const std::string& text) {
      to.options.theta = real_number(text);
      if (*to.options.theta <= 0) throw CLI::ValidationError(text + " is not positive");
    });
    option("--scaling", "SCHEME[,KEY=VALUE...]",
           "in place of the model's: none, or linear,factor=4",
           [&to](const std::string& text) { to.options.scaling = scaling_of(text); });
    text("--like", "TYPE", "read the model as this known type or GGUF architecture",
         to.options.like);
    option("--ignore", "KEY", "read this key as absent; may be repeated",
           [&to](const std::string& key) { to.options.ignore.push_back(key); });
    flag("--lenient", "warn of what is in doubt, and read on as transformers or llama.cpp would",
         [&to] { to.options.policy = Policy::lenient; });
  }

  // `read` gets each value in turn. CLI11 puts the option's name before what it throws.
  Command& option(const char* name, const std::string& value, const char* help,
                  const Reader& read) {
    add(name, value, help)->each(read);
    return *this;
  }

  Command& text(const char* name, const char* value, const char* help, std::string& target) {
    return option(name, value, help, [&target](const std::string& text) { target = text; });
  }

  Command& choice(const char* name, const std::vector<std::string>& choices, const char* help,
                  const Reader& read) {
    add(name, fmt::format("{}", fmt::join(choices, "|")), help)
        ->check(CLI::IsMember(choices).description(""))
        ->each(read);
    return *this;
  }

  Command& whole_number(const char* name, std::int64_t least, std::int64_t most, const char* help,
                        const std::function<void(std::int64_t)>& set) {
    app_.add_option_function<std::int64_t>(name, set, help)
        ->type_name("N")
        ->take_last()
        ->transform(as_decimal)
        ->check(CLI::Range(least, most).description(""));
    return *this;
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
    return option(
        "--layer", "N", "the layer, from 0; or vision, indexer, mtp or mtp.N",
        [&to = to_](const std::string& word) {
          to.layer = layer_of_word(word);
          if (to.layer) return;
          throw CLI::ValidationError(fmt::format(
              "\"{}\" is not a whole number from 0, vision, indexer, mtp, or mtp.0 to mtp.{}",
              printable(word), max_mtp_layers - 1));
        });
  }

  Command& length() {
    return whole_number("--seq-len", 1, max_sequence_length,
                        "the sequence length, for schemes that depend on it",
                        [&to = to_](std::int64_t length) { to.options.sequence_length = length; });
  }

  Command& numerics() {
    return choice("--numerics", {"exact", "transformers"}, "how to round; exact by default",
                  [&to = to_](const std::string& text) {
                    to.options.numerics =
                        text == "exact" ? Numerics::exact : Numerics::transformers;
                  });
  }

  Command& layout(const std::vector<std::string>& names, const char* help) {
    return choice("--layout", names, help, [&to = to_](const auto& name) { to.layout = name; });
  }

  Command& tensors() {
    layout({"thd", "htd", "bthd", "bhtd", "flat"}, "the order of batch, tokens, heads and dims");
    whole_number("--start", -max_position, max_position,
                 "the first position, for a file without positions",
                 [&to = to_](std::int64_t position) { to.start = position; });
    text("--positions", "NAME", "their tensor, or a .npy file", to_.positions);
    text("--q", "NAME", "the tensor of queries, if it is not q; or none", to_.q);
    return text("--k", "NAME", "the tensor of keys, if it is not k; or none", to_.k);
  }

 private:
  CLI::Option* add(const char* name, const std::string& value, const char* help) {
    return app_.add_option(name, CLI::callback_t{}, help)
        ->type_name(value)
        ->take_all()
        ->each(refuse_option_as_value);
  }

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
  Command(app, "diff", "say how two models differ in RoPE, norms and scales", to)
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
      .option(
          "--namespace", "NAME", "in place of ropekit_plans",
          [&to](const std::string& name) {
            if (const std::string_view fault = namespace_fault(name); !fault.empty()) {
              throw CLI::ValidationError(fmt::format("it is \"{}\"; {}", printable(name), fault));
            }
            to.name_space = name;
          })
      .length()
      .numerics();
  Command(app, "table", "write cos/sin tables", to)
      .output("safetensors, or .npz")
      .whole_number("--rows", 1, max_sequence_length, "the number of positions; required",
                    [&to](std::int64_t rows) { to.rows = rows; })
      .layout({"vllm", "onnx", "transformers"}, "the tensors' names and shapes; vllm by default")
      .layer()
      .length()
      .numerics();
}

// A clause that suggests the nearest of these commands or options; empty if none is near.
std::string suggestion(const std::string& typed, const auto& candidates) {
  std::string names;
  for (const auto* candidate : candidates) names += candidate->get_name() + " ";
  return detail::did_you_mean(typed, names);
}

// Names the first word that CLI11 could not place, which is often the cause of its own error.
Status check_leftovers(const CLI::App& app, const std::string& first_word) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  if (chosen.empty() || chosen[0]->get_name() != first_word) {
    return bad_argument("there is no command \"{}\"{}", printable_name(first_word),
                        suggestion(first_word, app.get_subcommands({})));
  }
  const CLI::App& command = *chosen[0];
  for (const std::string& word : app.remaining(/*recurse=*/true)) {
    if (word == "--") continue;
    if (!word.starts_with('-') || word == "-") {
      return bad_argument("{} has one file name too many: {}", command.get_name(),
                          printable_name(word));
    }
    const std::string name = word.substr(0, word.find('='));
    return bad_argument("{} has no option {}{}", command.get_name(), printable_name(name),
                        suggestion(name, command.get_options()));
  }
  return {};
}

}  // namespace

Result<Arguments> parse_arguments(std::span<char* const> words) {
  if (words.empty()) return bad_argument("no command is given");
  Arguments arguments;
  CLI::App app("ropekit: rotary position embeddings, from a checkpoint", "ropekit");
  app.require_subcommand(1)->allow_extras()->footer(footer);
  app.set_version_flag("--version", fmt::format("ropekit {}\n", version));
  app.get_formatter()->column_width(36);
  declare_commands(app, arguments);

  std::vector<std::string> last_first(words.rbegin(), words.rend());
  if (last_first.back() == "help") last_first.back() = "--help";
  try {
    app.parse(std::vector(last_first));
  } catch (const CLI::CallForVersion& call) {
    return Arguments{.answer = call.what()};
  } catch (const CLI::ParseError& error) {
    // A call for help comes as an error too, and outranks any other.
    const auto asks_for_help = [](const auto& word) { return word == "--help" || word == "-h"; };
    if (std::any_of(last_first.begin(), last_first.end(), asks_for_help)) {
      return Arguments{.answer = app.help()};
    }
    ROPEKIT_TRY(check_leftovers(app, words[0]));
    return bad_argument("{}", printable(error.what(), 400));
  }
  ROPEKIT_TRY(check_leftovers(app, words[0]));
  arguments.command = app.get_subcommands()[0]->get_name();
  if (arguments.command == "table" && arguments.rows == 0) {
    return bad_argument("table needs --rows");
  }
  return arguments;
}

}  // namespace ropekit::cli
