"""What an operator does: probing, watching, erasing, restoring and proxying."""
