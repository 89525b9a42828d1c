"""Many runs side by side, for `flipsafe compare` and for `flipsafe evaluate` on a list."""
