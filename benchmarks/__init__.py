"""Timing robobake beside its peers. See docs/performance.md."""
