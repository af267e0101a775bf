"""What survival trees need beside their criterion: the order of categories, and the curves of their leaves."""
