"""What a flow runs in: its decorator, its configuration, work pools and deployments."""
