"""Adding up members' predictions, for new rows and out of bag."""
