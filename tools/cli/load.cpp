#include "commands.hpp"
#include "ropekit/config.hpp"

namespace ropekit::cli {

Result<Model> load(const Arguments& arguments) {
  return load_config(arguments.files[0],
                     {.policy = arguments.lenient ? Policy::lenient : Policy::strict,
                      .numerics = arguments.numerics,
                      .sequence_length = arguments.sequence_length.value_or(0),
                      .on_warning = warn});
}

}  // namespace ropekit::cli
