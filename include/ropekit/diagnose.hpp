// Comparing two models, and naming the mistake in an engine's rotation. It has no dependency.
#pragma once

#include "ropekit/diagnose/diagnose.hpp"
#include "ropekit/diagnose/diff.hpp"
