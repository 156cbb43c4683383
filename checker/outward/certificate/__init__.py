"""The certificate file and its digest."""
