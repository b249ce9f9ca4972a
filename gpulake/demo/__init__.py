"""`gpulake demo`, and the servers and synthetic data that it shares with the tests."""
