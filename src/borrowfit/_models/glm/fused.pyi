import numpy as np

from .passes import Task

def run_chunks(task: Task, first: int, stop: int, chunk: int, out: np.ndarray, n_threads: int) -> None: ...
