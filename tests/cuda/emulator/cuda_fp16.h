#pragma once

#include "narrow_types.h"
