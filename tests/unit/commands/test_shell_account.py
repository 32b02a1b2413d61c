"""The account and the mounts that `shell` gives a container."""

import io
import tarfile

from gpurig.image.entries import directory, file
from gpurig.image.tars import tar_chunks
from gpurig.target.shell import User, add_account, bind_mounts

ADA = User("ada", "/home/ada", 1000, 100, ["27"])
IMAGE = {
    "/etc/passwd": [file("passwd", "root:x:0:0::/root:/bin/bash\n")],
    "/etc/group": [file("group", "root:x:0:\n")],
    "/etc/skel": [directory("skel"), file("skel/.vimrc", "set number\n")],
}


class Container:
    def get_archive(self, path):
        return tar_chunks(IMAGE[path], add_parents=False), {}

    def put_archive(self, path, chunks):
        self.written = tarfile.TarFile(fileobj=io.BytesIO(b"".join(chunks)))


def test_user_gets_a_name_groups_and_the_dotfiles():
    container = Container()
    add_account(container, ADA, bind_mounts([]))
    written = container.written
    assert written.extractfile("etc/passwd").readline() == b"ada:x:1000:100::/home/ada:/bin/bash\n"
    assert written.extractfile("etc/group").read() == b"root:x:0:\ngroup27:x:27:\nada:x:100:\n"
    assert written.getmember("home/ada/.vimrc").uid == 1000


def test_folder_mounted_over_the_home_is_not_written_to(tmp_path):
    container = Container()
    add_account(container, ADA, bind_mounts([f"{tmp_path}:/home/ada"]))
    assert sorted(container.written.getnames()) == ["etc/group", "etc/passwd"]
