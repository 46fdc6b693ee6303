"""Reading the `run-manifest/v1` bundles that EBO made of Codex 0.150.1."""
