"""The flows. Each wires stages together, and runs the same with or without Prefect."""
