"""The total reward of episodes that end, with no discount."""
