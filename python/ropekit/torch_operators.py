"""Importing this defines ropekit's operators, which a program from torch.export needs to load."""

import ropekit._torch_ops  # noqa: F401
