"""What other studies reported, and the equations that it solves."""
