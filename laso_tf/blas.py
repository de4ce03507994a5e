"""One BLAS thread, for many small products in a row and for work beside a running backbone.

There, waking and joining a pool's threads takes longer than the products do.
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
