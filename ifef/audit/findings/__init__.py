"""The weaknesses that an audit proves."""
