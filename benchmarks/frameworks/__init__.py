"""The manual's LangGraph and OpenAI Agents SDK examples, run with the real libraries."""
