"""The audit of a checkpoint, and the survey of formats for its weights."""
