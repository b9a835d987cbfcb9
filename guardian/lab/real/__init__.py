"""The lab of real faults: `guardian eval --real`. docs/evaluation.md describes it."""
