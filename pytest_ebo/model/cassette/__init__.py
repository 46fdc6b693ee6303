"""Record a live model's replies, and replay them to the real harness."""
