"""Names the call that needed the pixels of a deferred image, for the advice in `stats()`."""

import inspect
import os
import traceback

_USUAL_NAMES = {"__array_interface__": "np.array", "__eq__": "==", "__getstate__": "pickling"}


def describe_caller() -> str:
    """Returns the call as the user knows it, and the line of theirs that led to it.

    That is the function of Pillow's, or the step of another library that has called that.
    """
    call, step = "access to a pixel", None
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        package, _, module = frame.f_globals.get("__name__", "").partition(".")
        name, path = frame.f_code.co_name, frame.f_code.co_filename
        if package == "PIL":
            call = _USUAL_NAMES.get(name, f"{module}.{name}")
        elif module == "_workers.fetcher":  # The dataset is a library's too.
            break
        elif package in ("turboloader", "functools"):
            continue
        elif not any(part.endswith("-packages") for part in path.split(os.sep)):
            return f"{step or call} at {os.path.basename(path)}:{line}"
        elif step is None and "self" in frame.f_locals:
            step = type(frame.f_locals["self"]).__name__
    return step or call
