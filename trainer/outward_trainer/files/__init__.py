"""What a call reads, and how it writes its results without losing earlier ones."""
