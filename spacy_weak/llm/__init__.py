"""A language model as a source: prompts, the HTTP client, the response cache and parsing."""
