"""The threading that suits many small fits in a row."""

import scipy.optimize  # noqa: F401  (SciPy's own BLAS must be loaded to be limited.)
import threadpoolctl


def use_one_blas_thread() -> None:
    """For the rest of the process. NumPy's and SciPy's pools spin against each other, which triples a fit's time."""
    threadpoolctl.threadpool_limits(1, "blas")
