"""What differs between two runs of one conversation, in what DeepSeek Harness sends its model."""

VOLATILE = (
    # Where long output is kept, which a later reply may read
    r"/tmp/(?P<output>dsh-subprocess-\w+/[\w.-]+\w)",
    r"/tmp/(?P<spill>dsh-spill-\w+/[\w-]+/[\w.-]+\w)",
    r"\(Omitted (\d+) bytes\. Full formatted result",
)
