"""The shortlist server. A call passes rpc, then pools, then strategies and store."""
