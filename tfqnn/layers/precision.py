"""The one rule for the precision of angles and states."""


def angle_dtype(compute_dtype: str) -> str:
    """Float64 where that is asked for, and else float32, since half precision is too coarse for an angle."""
    return "float64" if compute_dtype == "float64" else "float32"
