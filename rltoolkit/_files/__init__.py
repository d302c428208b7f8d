"""Reading users' files in whatever form they come, and writing ours safely."""
