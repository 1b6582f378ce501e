"""What depends on the machine: threads, forks and instruction sets."""
