"""`robobake preview`."""
