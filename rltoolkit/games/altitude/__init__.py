"""Altitude: replays, hitboxes and bots."""
