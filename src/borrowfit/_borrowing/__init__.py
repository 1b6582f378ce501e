"""From the sources and a study to the gap between them, its test, and the combined estimate."""
