"""The audit's archive reader and card judge, with the signatures of earlier releases."""

from contextlib import AbstractContextManager
from pathlib import Path

from gpurig.audit.judging import kernels
from gpurig.audit.model import Member
from gpurig.audit.reading.images import read_archived_layer
from gpurig.compat.cards import Card
from gpurig.image.archive_reader import ImageArchive, open_image_archive


class Archive(ImageArchive[list[Member]]):
    """An image's archive whose layers are read as the audit's listings."""

    def __init__(self) -> None:
        super().__init__(read_archived_layer)


def archive_at(path: Path) -> AbstractContextManager[ImageArchive[list[Member]]]:
    return open_image_archive(path, read_archived_layer)


class CardJudge(kernels.PackageJudge):
    def outcome(self, package: str, card: Card, driver: str | None) -> kernels.PackageVerdict:
        return self.judge(package, card, driver)
