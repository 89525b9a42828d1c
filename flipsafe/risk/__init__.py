"""Risk measures, confidence bounds and the mixing LP."""
