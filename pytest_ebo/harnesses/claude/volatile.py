"""What differs between two runs of one conversation, in what Claude Code sends its model."""

VOLATILE = (
    # The build, the host and the day
    r"\Ax-anthropic-billing-header: .*\Z",
    r"^ - (?:Platform|Shell|OS Version): (.+)$",
    r"^## Bash command sandbox\n((?s:.+?))\n+(?:# Environment|</system-reminder>)$",
    r"^Today's date is (.+)\.$",
    r"^([0-9a-f]{7,}) (?=.*\n(?:[0-9a-f]{7,} .*\n){0,4}\nClaude Code attached this context)",
    # Reminders that come with the passing of time or turns
    r"\AThe user hasn't heard from you in a while\..*\Z",
    # Names that a later reply may use
    r"\{\{ebo:workspace:slug\}\}/(?P<session>[0-9a-f-]{36})/",
    r"/tool-results/(?P<spill>\w+)\.\w+",
    r"\{\{ebo:attempt\}\}/tmp/(?P<tmp>claude-\d+)/",
    r"background with ID: (?P<task>\w+)",
    r"^agentId: (?P<agent>\w+)",
    # Counts and times
    r"<total_tokens>(\d+)",
    r"^duration_ms: (\d+)</usage>",
    r"<duration_ms>(\d+)",
)
