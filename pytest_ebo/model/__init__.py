"""The loopback model endpoint, and what answers on it: a script, a cassette or a live relay."""
