"""tikho as a guest in Python's process. Most of these need a process that has not yet solved anything."""

import linecache
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from conftest import assert_close, launch, regression, ridge, script
from scipy.sparse.linalg import LinearOperator

import tikho

pytestmark = pytest.mark.filterwarnings("ignore::tikho.SolverWarning")


def test_signal_handlers_threads_and_the_environment_stay_as_they_were():
    script("""
        import ctypes, faulthandler, signal, subprocess, numpy as np, threadpoolctl, tikho

        def handler(number):
            action = (ctypes.c_void_p * 32)()
            ctypes.CDLL(None).sigaction(number, None, action)
            return action[0]

        def state():
            threads = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
            return [handler(number) for number in range(1, 65)], subprocess.check_output("env"), threads

        faulthandler.enable()
        signal.signal(signal.SIGUSR1, print)
        threadpoolctl.threadpool_limits(2)
        before = state()
        tikho.solve(np.eye(300), np.ones(300), alpha=1, out="run")
        after = state()
        assert after[0] == before[0]
        assert after[1] == before[1], set(after[1].split()) ^ set(before[1].split())
        assert before[2] and before[2].items() <= after[2].items()
    """)


def test_freed_memory_still_goes_back_to_the_system():
    script("""
        import numpy as np, tikho
        resident = lambda: 4096 * int(open("/proc/self/statm").read().split()[1])
        tikho.solve(np.eye(3), np.ones(3), alpha=1)
        before, large, small = resident(), np.ones(25_000_000), np.ones(10_000)
        del large
        assert resident() - before < 20e6
    """)


def test_a_thousand_fits_leak_nothing():
    script(
        """
        import ctypes, gc, os, sys, warnings, numpy as np, scipy.sparse, scipy.sparse.linalg, tikho

        class Info(ctypes.Structure):
            _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f heap g h".split()]

        def in_use():
            gc.collect()
            sys._clear_type_cache()
            mallinfo = ctypes.CDLL(None).mallinfo2
            mallinfo.restype = Info
            return mallinfo().mapped + mallinfo().heap, len(os.listdir("/proc/self/fd"))

        warnings.simplefilter("ignore")
        A, b = np.random.default_rng(0).random((30, 5)), np.arange(30.0)
        csr = scipy.sparse.csr_matrix(A)
        fits = [
            lambda: tikho.solve(A, b, intercept=True, weights=b, save_path=True).report(),
            lambda: tikho.solve(csr, b, method="lsqr", penalty="diff1", lower=0, alpha=1),
            lambda: tikho.solve(scipy.sparse.linalg.aslinearoperator(A), b, method="partial", rank=2),
            lambda: tikho.solve(A, b, select="no such rule"),
            lambda: tikho.problem("blur:storage=free", 4),
        ]

        def after_a_batch(fit):
            for _ in range(100):
                try:
                    fit()
                except ValueError as error:
                    assert "no such rule" in str(error)
            return in_use()

        # Python's own tables grow now and then. A leak takes at least 32 bytes in every fit.
        for fit in fits:
            heap, files = np.diff([after_a_batch(fit) for _ in range(8)], axis=0).T
            assert heap.min() < 16 * 100 and not files.any(), (heap, files)
    """,
        # Freed blocks in glibc's thread cache count as used, and it fills slowly.
        env=os.environ | {"PYTHONMALLOC": "malloc", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"},
    )


ENDLESS = 'problem="tomo", size=48, alpha=1e-12, method="lsqr", tol=1e-15, max_iter=2_000_000_000'


def test_ctrl_c_stops_a_solve_and_leaves_the_library_usable():
    script(f"""
        import os, signal, sys, threading, time, numpy as np, tikho

        def interrupt():
            while not os.path.exists("run/checkpoint.tikho"):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            tikho.solve({ENDLESS}, out="run", checkpoint_every=0)
            sys.exit("it finished")
        except KeyboardInterrupt:
            assert os.listdir("run") == ["checkpoint.tikho"]
        assert np.allclose(tikho.solve(np.eye(3), np.ones(3), alpha=1).x, 0.5)
    """)


def test_other_threads_run_while_the_library_works():
    """With so long an interval, a thread gets the GIL only from one that gives it up."""
    main, lines, done = threading.get_ident(), set(), threading.Event()

    def watch():
        while not done.wait(0.001):
            frame = sys._current_frames()[main]
            lines.add((frame.f_code.co_filename, frame.f_lineno))

    interval, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(1000)
    try:
        watcher.start()
        tikho.solve(*regression(3000, 600))
    finally:
        done.set()
        sys.setswitchinterval(interval)
        watcher.join()
    assert any("tikho_binding_solve" in linecache.getline(*line) for line in lines)


def test_threads_may_solve_at_once():
    problems = [regression(200, 30, seed=seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda problem: tikho.solve(*problem, alpha=0.1), problems)]
    for problem, result in zip(problems, results, strict=True):
        assert_close(result.x, ridge(*problem, 0.1))


class Unlucky(Exception):
    pass


@pytest.mark.parametrize("options", [{"method": "svd"}, {"method": "lsqr"}, {"method": "partial", "rank": 3}])
def test_an_exception_in_a_product_comes_back_as_it_was(options, capfd):
    A, b = regression(200, 80)
    for failing in 0, 35:
        calls = count()

        def multiply(x, calls=calls, failing=failing):
            if next(calls) == failing:
                raise Unlucky(failing)
            return A @ x

        with pytest.raises(Unlucky) as raised:
            tikho.solve(LinearOperator(A.shape, multiply, A.T.dot, dtype=float), b, **options)
        assert raised.traceback[-1].name == "multiply"
    assert capfd.readouterr() == ("", "")


def test_a_product_may_itself_solve():
    A, b = regression(8, 8)
    K = A.T @ A + np.eye(8)

    def inverse(y):
        return tikho.solve(K, y, alpha=0).x

    result = tikho.solve(LinearOperator(K.shape, inverse, inverse, dtype=float), b, alpha=0)
    assert_close(result.x, K @ b)


def test_numbers_keep_their_point_in_any_locale(tmp_path):
    source = 'comment_char %\nLC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    (tmp_path / "source").write_text(source)
    (tmp_path / "map").write_text("CHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n")
    launch(["sh", "-c", "localedef --force -f ./map -i ./source ./comma; test -e comma/LC_NUMERIC"])
    script(
        """
        import locale, numpy as np, tikho
        locale.setlocale(locale.LC_NUMERIC, "comma")
        tikho.solve(np.eye(3), np.ones(3), alpha=0.25).save("run")
        assert tikho.load("run").alpha == 0.25 and locale.str(0.5) == "0,5"
    """,
        env=os.environ | {"LOCPATH": str(tmp_path)},
    )


def test_mpirun_can_be_started_after_a_solve():
    tikho.solve(*regression())
    assert script("print('started')", processes=2).count("started") == 2


def test_solving_needs_neither_scikit_learn_nor_mpi4py():
    script("""
        import sys, tikho
        tikho.solve([[1.0], [2.0]], [1.0, 2.1], alpha=0)
        assert not {"sklearn", "mpi4py", "scipy"} & sys.modules.keys()
    """)
