"""Client construction: imports, redirects, proxies, certificates, environment variables and cloud endpoints."""

import json
import logging
import subprocess
import sys
import threading

import anthropic
import httpx2
import openai
import pytest

from judgekit.judges.registry import load_provider
from judgekit.providers import clients, services
from judgekit.records.judging import Seat, SeatStopped
from tests.support.mock_server import MockServer
from tests.support.mock_server.clouds import CLOUD_KEY
from tests.support.mock_server.fixtures import make_api_judge_config, make_jpeg, query_judge
from tests.support.mock_server.server import DEFAULT_API_KEYS, OPTIONAL_API_KEYS


@pytest.fixture
def remote_server(server, monkeypatch):
    """Return the mock server, treated as a remote host so that proxy and certificate variables apply to it."""
    monkeypatch.setattr(clients, "_LOOPBACK_HOSTS", ())
    for name in ("all_proxy", "http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    clients._create_tls_context.cache_clear()
    return server


def list_imported_sdks(*arguments):
    """Run the command line in a new process and return the SDKs that it imported."""
    code = (
        "import sys; from judgekit.cli.main import judgekit; judgekit(sys.argv[1:], standalone_mode=False);"
        "print('\\nSDKs:', *sorted({'openai', 'anthropic'} & set(sys.modules)))"
    )
    process = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    return process.stdout.splitlines()[-1].split()[1:]


@pytest.mark.slow
def test_only_a_run_that_calls_a_provider_imports_its_sdk(workspace):
    workspace.write_protocol(judges=["openai/gpt-6.1-terra"] * 2)
    assert list_imported_sdks("plan", "protocol.toml") == []
    assert list_imported_sdks("run", "protocol.toml") == ["openai"]
    assert list_imported_sdks("run", "protocol.toml") == []


def test_the_sdk_is_imported_outside_the_event_loop_thread(server, monkeypatch):
    threads, import_sdk = [], clients._import_sdk

    def record_thread(name):
        threads.append(threading.current_thread())
        return import_sdk(name)

    monkeypatch.setattr(clients, "_import_sdk", record_thread)
    query_judge(make_api_judge_config("responses", server), make_jpeg(1), make_jpeg(2), is_concurrent=True)
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


def test_log_contains_no_api_key_or_url_credentials(server, monkeypatch, caplog):
    monkeypatch.setenv("CUSTOM_KEY", "secret-key")
    base_url = server.url.replace("//", "//secret-user:secret-password@") + "/v1?token=secret-token"
    with caplog.at_level(logging.DEBUG, "judgekit"):
        query_judge(make_api_judge_config("chat", server, base_url=base_url, api_key_env="CUSTOM_KEY"))
    assert "POST /v1/chat/completions: 200" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.parametrize("api", ["responses", "chat", "messages"])
def test_a_vote_does_not_follow_a_redirect(server, api):
    with MockServer() as other_server:
        server.get_redirect_url = lambda path: other_server.url + path
        with pytest.raises(SeatStopped, match="status 307"):
            query_judge(make_api_judge_config(api, server))
    assert (len(server.requests), other_server.requests) == (1, [])


@pytest.mark.slow
@pytest.mark.parametrize("api", ["responses", "messages"])
def test_a_timeout_is_retried(server, monkeypatch, api):
    monkeypatch.setattr(clients, "_TIMEOUT", httpx2.Timeout(30, read=0.5))
    server.decide_response = lambda call: "hang"
    with pytest.raises(SeatStopped, match="no reply in time"):
        query_judge(make_api_judge_config(api, server))
    assert len(server.requests) == 3


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_an_http_proxy_is_used_for_a_remote_host(remote_server, monkeypatch, api):
    with MockServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        query_judge(make_api_judge_config(api, remote_server))
    assert (len(proxy.calls), remote_server.calls) == (1, [])


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("ALL_PROXY", "socks5://127.0.0.1:{port}", "SOCKS proxy.*pip install socksio"),
        ("ALL_PROXY", "socks4://127.0.0.1:{port}", "Check ALL_PROXY"),
        ("SSL_CERT_FILE", "{directory}/deleted.pem", "Check SSL_CERT_FILE"),
        ("SSL_CERT_FILE", __file__, "Check SSL_CERT_FILE"),
        ("OPENAI_ORG_ID", "組織", r"Check the OPENAI_\* variables"),
    ],
)
def test_an_invalid_environment_stops_the_judge(remote_server, monkeypatch, tmp_path, variable, value, message):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv(variable, value.format(port=remote_server.url.rpartition(":")[2], directory=tmp_path))
    with pytest.raises(SeatStopped, match=message):
        query_judge(make_api_judge_config("responses", remote_server))


def test_a_loopback_server_ignores_proxy_and_certificate_variables(server, monkeypatch, tmp_path):
    monkeypatch.setenv("ALL_PROXY", server.url.replace("http", "socks5"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "deleted.pem"))
    clients._create_tls_context.cache_clear()
    assert query_judge(make_api_judge_config("chat", server))[0].answer == "same"


@pytest.mark.parametrize(
    ("kind", "variable", "fallback"),
    [("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), ("gemini", "GEMINI_API_KEY", "GOOGLE_API_KEY")],
)
def test_the_fallback_key_is_used_only_without_the_primary_key(server, monkeypatch, kind, variable, fallback):
    key, judge_config = (DEFAULT_API_KEYS | OPTIONAL_API_KEYS)[variable], Seat("judge", load_provider(kind).examples[0])
    monkeypatch.setenv(variable, key)
    monkeypatch.setenv(fallback, "overridden")
    query_judge(judge_config)
    monkeypatch.delenv(variable)
    monkeypatch.setenv(fallback, key)
    query_judge(judge_config)
    assert [call.headers["authorization"] for call in server.calls] == [f"Bearer {key}"] * 2
    assert judge_config.model in load_provider(kind).found()


def test_google_gemini_base_url_gets_the_api_path(server, monkeypatch):
    monkeypatch.delenv("GEMINI_BASE_URL")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"{server.url}/")
    assert services.resolve_base_url(Seat("judge", "gemini/x")) == f"{server.url}/v1beta/openai"


@pytest.mark.parametrize(
    ("base_url", "expected"),
    [
        ("https://team.openai.azure.com/openai/v1", True),
        ("https://team.services.ai.azure.com/anthropic", True),
        ("http://127.0.0.1/team.openai.azure.com", False),
        (None, False),
    ],
)
def test_azure_endpoints_are_recognized_by_host(base_url, expected):
    assert services.is_azure_endpoint(Seat("judge", "openai/x", base_url=base_url)) == expected


@pytest.mark.parametrize("api", ["responses", "chat", "messages"])
def test_vote_request_equals_that_of_the_sdk_create_method(server, monkeypatch, api):
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "admin-key")
    judge_config = make_api_judge_config(api, server)
    query_judge(judge_config)
    sdk_class = anthropic.Anthropic if api == "messages" else openai.OpenAI
    with sdk_class(base_url=judge_config.base_url) as client:
        resource = client.chat.completions if api == "chat" else getattr(client, api)
        resource.create(**json.loads(server.calls[0].body))
    actual, expected = server.calls
    assert json.loads(actual.body) == json.loads(expected.body)
    assert server.requests[0][0] == server.requests[1][0]
    ignored = {"user-agent", "content-length"} | ({"authorization"} if judge_config.base_url else set())
    names = [name for name in expected.headers if name not in ignored and not name.startswith("x-stainless")]
    assert {name: actual.headers.get(name) for name in names} == {name: expected.headers[name] for name in names}


def create_cloud_resource(cloud, url):
    """Return the SDK's own client for `cloud`, and its vote resource."""
    match cloud:
        case "azure":
            client = openai.AzureOpenAI(azure_endpoint=f"{url}/azure", api_version="2026-01-01", api_key=CLOUD_KEY)
        case "foundry":
            client = anthropic.AnthropicFoundry(base_url=f"{url}/foundry/anthropic", api_key=CLOUD_KEY)
        case "bedrock-anthropic":
            client = anthropic.AnthropicBedrockMantle(base_url=f"{url}/bedrock/anthropic", api_key=CLOUD_KEY)
        case _:
            client = openai.BedrockOpenAI(base_url=f"{url}/bedrock/openai/v1", api_key=CLOUD_KEY)
    return client, client.chat.completions if isinstance(client, openai.OpenAI) else client.messages


@pytest.mark.parametrize(
    ("cloud", "model", "path"),
    [
        ("azure", "openai/judge", "/azure/openai/deployments/judge?api-version=2026-01-01"),
        ("foundry", "anthropic/judge", "/foundry/anthropic"),
        ("bedrock-anthropic", "anthropic/anthropic.claude-sonnet-5-6", "/bedrock/anthropic"),
        ("bedrock-openai", "openai/openai.gpt-6.1-terra", "/bedrock/openai/v1"),
    ],
)
def test_cloud_requests_match_the_sdk_cloud_clients(server, monkeypatch, cloud, model, path):
    if cloud in ("azure", "foundry"):
        monkeypatch.setattr(services, "_AZURE_HOST_SUFFIXES", ("127.0.0.1",))
    monkeypatch.setenv("CLOUD_KEY", CLOUD_KEY)
    assert query_judge(Seat("judge", model, base_url=server.url + path, api_key_env="CLOUD_KEY"))[0].answer == "same"
    client, resource = create_cloud_resource(cloud, server.url)
    with client:
        resource.create(**json.loads(server.calls[0].body))
    (actual_path, actual_headers), (expected_path, expected_headers) = server.requests
    assert actual_path == expected_path
    names = [name for name in ("authorization", "api-key", "x-api-key") if name in expected_headers]
    assert {name: actual_headers[name] for name in names} == {name: expected_headers[name] for name in names} != {}


@pytest.mark.slow
def test_api_version_is_the_only_query_allowed_in_base_url(workspace):
    judges = ["openai/judge"] * 2
    workspace.write_protocol(
        judges=judges, judge_settings=f'base_url = "{workspace.server.url}/v1?api-version=1&key=x"'
    )
    assert "other than api-version" in workspace.get_input_errors()
    workspace.write_protocol(
        judges=judges, judge_settings=f'base_url = "{workspace.server.url}/v1?api-version=1-preview"'
    )
    assert workspace.run_protocol().status == "valid"
