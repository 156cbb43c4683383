"""The kernel: from an obligation and its proof to the leaves that are closed. It knows of no claim and no file."""
