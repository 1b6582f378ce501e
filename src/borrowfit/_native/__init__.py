"""What depends on the machine: threads, forks and instruction sets."""

from .arrays import add_by_group, all_finite, copied, stacked
from .blas import serial_blas
from .cpu import load
from .memory import memory_bytes
from .threads import current_threads, thread_count, threads_for, using_threads
