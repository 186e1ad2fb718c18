import subprocess

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tests.grpc_face.face import act
from tests.grpc_face.test_health import is_serving
from tests.support.programs import planrun, require
from tests.support.wire import Client, builtin


@pytest.fixture
def tls(workspace):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([require("openssl"), *request.split(), *names.split()], check=True, capture_output=True)
    return "--tls-cert", workspace / "cert.pem", "--tls-key", workspace / "key.pem"


def code_of(call):
    with pytest.raises(grpc.RpcError) as raised:
        call()
    return raised.value.code()


def test_every_contract_needs_the_token_and_commands_do_not_inherit_it(serve):
    face = serve(env={"PLANRUN_TOKEN": "sesame"})
    for token in (None, "sesam", "sesame2"):
        with Client(face.server.address, token) as client:
            calls = lambda: client.run(act("a")), lambda: client.control("cancel")
            codes = set(map(code_of, [*calls, client.cancel_all, client.active, client.health]))
            assert codes == {grpc.StatusCode.UNAUTHENTICATED}
    assert code_of(ProtoReflectionDescriptorDatabase(face.channel).get_services) == grpc.StatusCode.UNAUTHENTICATED
    assert face.called() == []
    assert is_serving(face)
    with Client(face.server.address, "sesame") as client:
        assert client.call(builtin("a", "run_command", {"command": "printf ${PLANRUN_TOKEN-unset}"})).output == "unset"
    assert "sesam" not in face.server.log()


def test_tls_with_a_token_file(serve, tls, workspace):
    (workspace / "token").write_text("sesame\n")
    face = serve(*tls, "--token-file", workspace / "token")
    certificate = tls[1].read_bytes()
    assert code_of(face.active) == grpc.StatusCode.UNAVAILABLE
    with Client(face.server.address, None, certificate) as client:
        assert code_of(client.active) == grpc.StatusCode.UNAUTHENTICATED
    with Client(face.server.address, "sesame", certificate) as client:
        assert client.call(act("a")).success


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--listen 0.0.0.0:0", "--insecure"),
        ("--listen [::]:0", "--insecure"),
        ("--listen 0.0.0.0:0 --insecure", "absent.toml"),
        ("--listen 0.0.0.0:0 --token-file token", "absent.toml"),
        ("--listen 0.0.0.0:0 --tls-cert cert.pem --tls-key key.pem", "absent.toml"),
        ("--listen 127.0.0.1:65536", "numeric address"),
        ("--token-file empty", "one word"),
        ("--token-file nowhere", "nowhere cannot be read"),
        ("--tls-cert cert.pem", "both"),
        ("--tls-cert cert.pem --tls-key token", "PEM"),
    ],
)
def test_what_is_refused_before_listening(tls, workspace, flags, said):
    (workspace / "token").write_text("sesame")
    (workspace / "empty").touch()
    # The config is read after these checks and before a port is bound. So none is, even when they pass.
    ended = planrun("serve", "--config", "absent.toml", "--listen", "127.0.0.1:0", *flags.split())
    assert ended.returncode == 2
    assert said in ended.stderr
    assert "Traceback" not in ended.stderr


def test_a_second_server_on_the_same_port_is_refused(face):
    ended = planrun("serve", "--listen", face.server.address, timeout=60)
    assert ended.returncode == 2
    assert f"Cannot listen on {face.server.address}" in ended.stderr
    assert face.call(act("a")).success
