"""Claims about neural networks: properties, and accuracy on a data set."""
