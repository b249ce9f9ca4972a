"""Signing in to the ways in which Prometheus is really installed."""

import base64
import hashlib
import hmac
import json
import os
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
import trustme

from gpulake.base.times import Window, now
from gpulake.schemas.config.settings import Prometheus
from gpulake.tasks.prometheus.client import Client
from gpulake.tasks.prometheus.errors import ServerError
from tests.support import http


def use(url, **settings):
    """Both kinds of request: the client library's, and a bulk one."""
    client = Client(Prometheus(url=url, retries=0, **settings))
    assert client.now() == pytest.approx(now(), abs=60_000)
    assert b'"success"' in b"".join(client.stream("query", {"query": 'up{a="b c"}[1m]'}))
    return client


@pytest.mark.parametrize(
    ("settings", "header", "value"),
    [
        ({"token": "abc\n"}, "Authorization", "Bearer abc"),
        (
            {"username": "me", "password": "pä:ss"},
            "Authorization",
            "Basic " + base64.b64encode("me:pä:ss".encode()).decode(),
        ),
        ({"headers": {"X-Scope-OrgID": "team-a"}}, "X-Scope-OrgID", "team-a"),
        ({"compression": True}, "Accept-Encoding", "gzip"),
        ({}, "Accept-Encoding", "identity"),
    ],
)
def test_every_request_carries_the_settings(prometheus, proxy_to, settings, header, value):
    proxy = proxy_to(prometheus)
    use(proxy.url, **settings)
    assert [asked.headers[header] for asked in proxy.asked] == [value] * 2


def test_a_token_file_is_read_again_when_it_rotates(prometheus, proxy_to, tmp_path):
    proxy, file = proxy_to(prometheus), tmp_path / "token"
    file.write_text("first\n")
    client = use(proxy.url, token_file=file)
    file.write_text("second\n")
    client.now()
    assert [asked.headers["Authorization"] for asked in proxy.asked] == ["Bearer first"] * 2 + ["Bearer second"]


def test_a_path_prefix_and_gzip_work_against_the_real_server(start_prometheus):
    url = start_prometheus(prefix="/team/prom")
    use(f"{url}/", compression=True)
    with pytest.raises(ServerError, match="path prefix"):
        use(url.removesuffix("/team/prom"))


def test_a_private_authority_and_a_client_certificate(start_prometheus, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own := tmp_path / "server.pem")
    client = authority.issue_cert("gpulake.test")
    client.cert_chain_pems[0].write_to_path(cert := tmp_path / "cert.pem")
    client.private_key_pem.write_to_path(key := tmp_path / "key.pem")
    tls = {"cert_file": own, "key_file": own, "client_ca_file": ca, "client_auth_type": "RequireAndVerifyClientCert"}
    (tmp_path / "web.yml").write_text(json.dumps({"tls_server_config": tls}, default=str))
    url = start_prometheus(f"--web.config.file={tmp_path}/web.yml").replace("http:", "https:")
    settings = {"url": url, "ca_file": ca, "cert_file": cert, "key_file": key}
    Client(Prometheus(**settings, retries=8)).now()  # It answers 503 until it is ready.
    use(**settings)
    with pytest.raises(ServerError, match=r"TLS failed.*ca_file"):
        use(url, cert_file=cert, key_file=key)


def test_sigv4_signatures_check_out_by_awss_published_steps(prometheus, proxy_to):
    proxy = proxy_to(prometheus)
    client = use(proxy.url, sigv4={"region": "eu-west-1"})
    client.series('up{a="' + "x " * 1000 + '"}', Window(0, 1))
    assert [asked.method for asked in proxy.asked] == ["GET", "GET", "POST"]
    for asked in proxy.asked:
        address, stamp = urlsplit(asked.target), asked.headers["X-Amz-Date"]
        query = "&".join(sorted(f"{quote(k, safe='')}={quote(v, safe='')}" for k, v in parse_qsl(address.query)))
        headers = f"host:{asked.headers['Host']}\nx-amz-date:{stamp}\n"
        request = "\n".join(
            [asked.method, address.path, query, headers, "host;x-amz-date", hashlib.sha256(asked.body).hexdigest()]
        )
        scope = f"{stamp[:8]}/eu-west-1/aps/aws4_request"
        key = b"AWS4" + os.environ["AWS_SECRET_ACCESS_KEY"].encode()
        for part in [
            *scope.split("/"),
            f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}",
        ]:
            key = hmac.digest(key, part.encode(), "sha256")
        assert asked.headers["Authorization"].endswith(f"{scope}, SignedHeaders=host;x-amz-date, Signature={key.hex()}")


def test_a_login_page_is_not_taken_for_an_empty_answer():
    with (
        http.serve(lambda _: http.Answer("<html>Sign in</html>")) as url,
        pytest.raises(ServerError, match="does not answer as"),
    ):
        use(url)
