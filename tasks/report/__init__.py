"""What people read: terminal output and Prefect artifacts."""
