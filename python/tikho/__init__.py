"""Regularised least squares, with the parameter chosen for you.

>>> import tikho
>>> scan = tikho.problem("tomo", size=32)
>>> result = tikho.solve(scan.A, scan.b, shape=scan.shape)
"""

from typing import TYPE_CHECKING, Any

from tikho._ffi import version as __version__
from tikho._folder import load
from tikho._gallery import Problem, problem
from tikho._options import options
from tikho._result import Result
from tikho._solve import ConvergenceWarning, Plan, SolverWarning, solve

if TYPE_CHECKING:
    from tikho._ridge import Ridge as Ridge

__all__ = [
    "ConvergenceWarning",
    "Plan",
    "Problem",
    "Result",
    "SolverWarning",
    "__version__",
    "load",
    "options",
    "problem",
    "solve",
]


def __getattr__(name: str) -> Any:
    """Ridge is imported on demand, since it alone needs scikit-learn."""
    if name != "Ridge":
        raise AttributeError(f"module 'tikho' has no attribute {name!r}")
    from tikho._ridge import Ridge

    return Ridge
