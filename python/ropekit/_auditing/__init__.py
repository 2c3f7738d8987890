"""The parts of `audit` that are the same for every engine."""
