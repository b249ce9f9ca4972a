"""What people read: terminal output, the HTML report, Markdown for Prefect's artifacts, and patches."""
