"""What differs between two runs of one conversation, in what Codex sends its model."""

VOLATILE = (
    r"^ *<(?:current_date|timezone|shell)>(.+)</\w+>$",
    # A command's result. Its token count follows the length of the paths in it.
    r"^(?:Chunk ID|Original token count): (\w+)$",
    r"^Wall time:? ([\d.]+) seconds$",
    r"^Process running with session ID (?P<process>\d+)$",
    # The same in code mode, where it is JSON.
    r'"chunk_id":"(\w+)","wall_time_seconds":([\d.e-]+),'
    r'(?:"exit_code":-?\d+,|"session_id":(?P<process>\d+),)*"original_token_count":(\d+)',
)
