"""`robobake demo`, and the synthetic dataset that it builds."""
