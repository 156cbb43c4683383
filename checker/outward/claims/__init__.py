"""What can be claimed, and the obligations that each claim reduces to."""
