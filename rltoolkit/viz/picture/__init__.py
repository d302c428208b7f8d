"""Frames drawn without a browser: the notebook's still, and a GIF's frames."""
