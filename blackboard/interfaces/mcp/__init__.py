"""The MCP server. `server.build` makes one for any transport; `stdio.serve` runs it."""
