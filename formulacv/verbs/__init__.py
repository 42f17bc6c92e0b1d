"""What users hold and call: fits, whose verbs are written once on top of the contract."""
