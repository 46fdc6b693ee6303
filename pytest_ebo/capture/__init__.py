"""The one lifecycle of an attempt: environment, processes, deadline, workspace and sealing."""
