"""How right fastbag's intervals and estimates are, on data whose truth is known. The manual quotes their tables."""
