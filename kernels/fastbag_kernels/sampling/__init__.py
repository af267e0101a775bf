"""Random streams, and the counts drawn from them."""
