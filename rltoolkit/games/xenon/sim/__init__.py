"""Scripted traces that stand in for Xenon's autopilot. No game is simulated."""
