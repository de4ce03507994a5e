"""One BLAS thread, for many small products in a row and for work beside a running backbone.

NumPy's and SciPy's pools spin while they wait, against each other and against an engine's threads.
"""

import contextlib
import functools

import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be limited.)
import threadpoolctl


def one_thread() -> contextlib.AbstractContextManager[object]:
    """Takes effect at once, in the whole process. It lasts until the `with` block ends, if there is one."""
    return _controller().limit(limits=1, user_api="blas")


@functools.cache
def _controller() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()
