"""The barrier critic: its network, its training around any algorithm, and its calibration."""
