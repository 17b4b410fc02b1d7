"""The indexes that narrow a shelf down to the few chunks that are worth scoring."""
