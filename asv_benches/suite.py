"""The asv suite: fastbag's own time and memory in every contest, from commit to commit."""

import numba

from .contest import Unavailable
from .contests import CONTESTS

BY_NAME = {f"{contest.family}: {contest.name}": contest for contest in CONTESTS}


class Contests:
    params = list(BY_NAME), sorted({1, numba.config.NUMBA_NUM_THREADS})
    param_names = "contest", "threads"
    timeout = 300

    def setup(self, name, threads):
        try:
            self.call = BY_NAME[name].entrants["fastbag"](threads)
        except Unavailable as reason:
            raise NotImplementedError(reason) from reason  # This is how asv skips.
        self.call()

    def time_call(self, name, threads):
        self.call()

    def peakmem_call(self, name, threads):
        self.call()
