"""Limits on input that several parts share. docs/generating.md lists them all."""

SHORTEST_SECONDS, LONGEST_SECONDS = 0.1, 600  # of a clip, whether it is made or read
MOST_CHARACTERS = 2000  # in a prompt
MOST_FILE_BYTES = 50_000_000  # of prompts, or of a clip's record
