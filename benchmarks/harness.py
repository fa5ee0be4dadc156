"""Timing, and the rows of the table. Answers are compared before anything is timed."""

import subprocess
import sys
import time

import numpy as np

CASES = {}


def case(function):
    """Register a generator of rows."""
    CASES[function.__name__] = function
    return function


def best_times(calls, rounds=7, budget=3.0):
    """The best time of each call. They take turns, so that noise falls on all of them alike."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if sum(times[name]) < budget:
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: min(values) for name, values in times.items()}


def race(work, ours, peers, *, agree, faster=None, within=None, rounds=7, tolerance=1e-6):
    """Time `ours` against the fastest peer.

    `agree(our answer, a peer's answer)` returns two sets of numbers that must match.
    The target is to be `faster` times faster, or `within` a multiple of the peer's time.
    """
    answer, slow = ours(), {}
    for name, peer in peers.items():
        start = time.perf_counter()
        theirs = peer()
        if (taken := time.perf_counter() - start) > 15:  # too slow to run again, or to need it
            slow[name] = taken
        np.testing.assert_allclose(
            *agree(answer, theirs), rtol=tolerance, err_msg=f"{work}: {name}"
        )
    quick = {name: peer for name, peer in peers.items() if name not in slow}
    times = best_times({None: ours, **quick}, rounds) | slow
    mine = times.pop(None)
    name = min(times, key=times.get)
    beside = f"{name} {duration(times[name])}"
    if faster:
        ratio = times[name] / mine
        return row(
            work, duration(mine), beside, f"{ratio:.1f}× faster", f"{faster}×", ratio >= faster
        )
    ratio = mine / times[name]
    return row(
        work, duration(mine), beside, f"{ratio:.2f}× its time", f"≤ {within}×", ratio <= within
    )


def row(work, ours, beside, result, target, met):
    return work, ours, beside, result, target if met else f"{target} **missed**"


def duration(seconds):
    return f"{seconds:.1f} s" if seconds >= 10 else f"{seconds * 1e3:,.{int(seconds < 0.02)}f} ms"


def python(code):
    """Run code in a new interpreter, where `peak()` is the memory high-water mark in MB."""
    peak = (
        "def peak():\n"
        "    line = next(x for x in open('/proc/self/status') if x.startswith('VmHWM'))\n"
        "    return int(line.split()[1]) / 1000\n"
    )
    done = subprocess.run([sys.executable, "-c", peak + code], check=True, stdout=subprocess.PIPE)
    return [float(word) for word in done.stdout.split()]
