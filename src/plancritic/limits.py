"""The limits on a clip's length, whether it is made or read."""

SHORTEST_SECONDS, LONGEST_SECONDS = 0.1, 600
