"""What existed on a given day. Days are ISO dates, which sort as text."""

from gpurig.compat.tables import series, table


def python_released(python: str) -> str | None:
    return dict[str, str](table("dates")["python"]).get(series(python))


def torch_existed(release: str, day: str | None) -> bool:
    """A release that the table lacks is later than all that it has."""
    days: dict[str, str] = table("dates")["torch"]
    return day is None or days.get(release, max(days.values())) <= day
