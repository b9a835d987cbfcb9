"""A lab in a temporary folder, for the demo and the evaluation."""
