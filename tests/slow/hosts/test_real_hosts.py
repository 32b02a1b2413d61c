"""Real specs on hosts, verified. The `driver` area has Debian 11 and 13."""

from tests.support.hosts import bare_host
from tests.support.real_spec import assert_default_spec_installs
from tests.support.running import gpurig


def test_default_spec(engine, tmp_path):
    with bare_host(engine, tmp_path) as host:
        assert_default_spec_installs(host, 12)


def test_home_folder_with_neither_sudo_nor_python(engine, tmp_path):
    (tmp_path / "gpurig.yaml").write_text(
        "extends: cuda10.2\ntorch: none\npip: [none]\nprefix: ~/envs/old\n"
    )
    with bare_host(engine, tmp_path) as host:
        flags = ["--host", host.address.replace("admin", "guest"), "--key", host.key, "--json"]
        options = {"cwd": tmp_path, "env": host.env}
        gpurig("provision", *flags, "--no-driver", **options).succeeded()
        has_cuda = "python -c \"import tvm; print(tvm.runtime.enabled('cuda'))\""
        assert host.run(f". ~/envs/old/bin/activate; {has_cuda}", user="guest").strip() == "True"
        again = gpurig("provision", *flags, "--no-driver", "--no-verify", **options).succeeded()
        assert again.json["hosts"][0]["changed"] == 0
        host.run("echo '#' >>~/envs/old/bin/pip", user="guest")
        [error] = gpurig("verify", *flags, **options).errors
    assert error["problem"].endswith("/home/guest/envs/old/bin/pip was changed")
