"""Readers of certificates and of the files that they speak about."""
