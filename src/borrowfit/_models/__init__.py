"""Models fitted to arrays. Each alone knows its likelihood."""
