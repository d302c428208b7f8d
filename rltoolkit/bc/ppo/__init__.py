"""A Stable-Baselines3 PPO that trains the very distribution that a policy plays from."""
