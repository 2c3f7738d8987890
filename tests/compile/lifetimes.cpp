// Under Clang, each line that ends in "dangles" must draw a warning, and no other may.
#include <array>

#include "ropekit/call/positions.hpp"
#include "ropekit/plan/model_plans.hpp"

using namespace ropekit;

Result<ModelPlans> load();
std::vector<int> make_ids();
void use(const Plan&, const Positions&);

void sound(const ModelPlans& model, const std::vector<int>& ids) {
  const Plan& borrowed = *model.layer(0);
  const Plan& copied = *load()->plan(0, 8192);
  const Positions of_span = Positions::ids(std::span(ids));
  use(borrowed, of_span);
  use(copied, Positions::ids(ids));
  use(*model.at_length(8192)->layer(0), Positions::ids(make_ids()));
}

#ifdef DANGLING
void unsound(const ModelPlans& model) {
  const Plan& longer = *model.at_length(8192)->layer(0);                 // dangles
  const auto loaded = load()->layer(0);                                  // dangles
  const auto& plans = load()->plans();                                   // dangles
  const Positions ids = Positions::ids(make_ids());                      // dangles
  const Positions packed = Positions::packed({}, std::array<int, 1>{});  // dangles
}
#endif
