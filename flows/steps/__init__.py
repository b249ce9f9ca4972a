"""What flows share: make one run, fetch one hour, seal, land and recover."""
