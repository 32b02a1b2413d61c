"""The result of an export."""

from dataclasses import dataclass

# Every export starts with a comment that holds this, by which a later one may replace it.
MARK = "Written by `gpurig export`."


@dataclass(frozen=True)
class Document:
    body: str
    # What the format cannot carry, each as a phrase.
    lost: list[str]
    comment: str | None = "#"  # What starts a comment, if the format has any.

    @property
    def text(self) -> str:
        head = [MARK, *(f"Not carried: {it}." for it in self.lost)]
        return (
            "".join(f"{self.comment} {' '.join(it.split())}\n" for it in head if self.comment)
            + self.body
        )
