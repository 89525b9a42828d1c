"""Training a flip's levels side by side, in local processes or on Ray."""
