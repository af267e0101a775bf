"""What a pickle names."""

import io
import pickle

from fastbag.estimators.loading import MODELS


class _Recorder(pickle.Unpickler):
    def find_class(self, path, name):
        self.found.add((path, name))
        return super().find_class(path, name)


def list_own_globals(pickled):
    """The module and name of each of fastbag's classes and functions in it, apart from today's models."""
    recorder = _Recorder(io.BytesIO(pickled))
    recorder.found = set()
    recorder.load()
    return {
        (path, name)
        for path, name in recorder.found
        if path.startswith("fastbag") and not (path.startswith("fastbag.estimators") and name in MODELS)
    }
