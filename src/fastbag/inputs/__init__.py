"""The edge: everything that users pass is checked and normalised here, once."""
