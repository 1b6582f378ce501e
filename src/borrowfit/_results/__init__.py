"""What fitted models share."""
