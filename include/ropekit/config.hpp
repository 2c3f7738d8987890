// From a checkpoint's config.json to the plans of its layers. Needs nlohmann_json.
#pragma once

#include "ropekit/config/load.hpp"
#include "ropekit/config/request.hpp"
