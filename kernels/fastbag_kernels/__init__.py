"""fastbag's compiled code: arrays in, arrays out. Private, and trusts its arguments."""
