"""Calibration and decision rules, and the held answers that they are set from."""
