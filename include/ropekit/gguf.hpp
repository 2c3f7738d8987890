// From a GGUF file to the plans that llama.cpp applies in its layers. It has no dependency.
#pragma once

#include "ropekit/read/gguf/load.hpp"
