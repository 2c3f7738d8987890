// From a checkpoint's config.json to the plans of its layers. Needs nlohmann_json.
#pragma once

#include "ropekit/read/json/load.hpp"
#include "ropekit/read/json/request.hpp"
