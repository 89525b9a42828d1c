"""What acts: neural, shielded, mixed and foreign policies."""
