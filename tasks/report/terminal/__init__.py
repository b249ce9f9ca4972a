"""What commands print. The summaries also give Markdown, for the same account in Prefect's UI."""
