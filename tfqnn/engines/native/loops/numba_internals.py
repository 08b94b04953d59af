"""Every use of a name that Numba does not promise to keep. Where one has changed, the loops only get slower."""

import numba


def _without_reference_counts() -> dict[str, bool]:
    options = getattr(numba.core.cpu, "CPUTargetOptions", None)
    return {"_nrt": False} if hasattr(options, "_nrt") else {}


# An option for `numba.njit`.
WITHOUT_REFERENCE_COUNTS = _without_reference_counts()
