"""The chroot sandbox, as inside a container that may neither mount nor make devices."""

from tests.support import reproducing
from tests.support.running import GPURIG, gpurig, needs_root


@needs_root
def test_chroot_without_namespaces_gives_the_same_image(
    tiny_project, tiny_env, tiny_mirrors, new_tag, tmp_path
):
    build = ["build-image", "--no-verify", "--tag", new_tag(), "--output"]
    gpurig(*build, "usual.tar", cwd=tiny_project, env=tiny_env).succeeded()
    ran = gpurig(
        *(*build, "confined.tar", "--sandbox", "chroot"),
        program=["setpriv", "--bounding-set=-sys_admin,-mknod", *GPURIG],
        cwd=tiny_project,
        env=tiny_mirrors.env | {"GPURIG_CACHE": str(tmp_path / "cache")},
    ).succeeded()
    assert "the chroot shares the network" in ran.stderr
    reproducing.assert_same_image(tiny_project / "usual.tar", tiny_project / "confined.tar")
