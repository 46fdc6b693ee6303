"""The bundle: its format, its writer and everything that reads it."""
