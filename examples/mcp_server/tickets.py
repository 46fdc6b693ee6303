"""Your own MCP server. It knows nothing of the test."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("tickets")
titles = []


@server.tool()
def file_ticket(title: str) -> str:
    """File a ticket, and say which number it got."""
    titles.append(title)
    return f"filed #{len(titles)}: {title}"


if __name__ == "__main__":
    server.run()
