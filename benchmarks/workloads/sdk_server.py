"""A one-tool server on the official MCP SDK."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("store", log_level="ERROR")


# In its fastest form: a plain function would run in a thread, and a structured result be validated.
@server.tool(structured_output=False)
async def get(key: str) -> str:
    return "found"


if __name__ == "__main__":
    server.run()
