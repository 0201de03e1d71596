"""Who may use the service, with a token and without."""

import pytest

from streamclf.errors import UserError
from streamclf.web.server import listen
from tests.support import configured
from tests.web.helpers import Echo, client_of

TOKEN = "correct-horse"
BODY = b'{"x": 1}'


async def post(headers, settings=None, **options):
    service = Echo(settings)
    async with client_of(service) as client:
        response = await client.post("/events", content=BODY, headers=headers, **options)
    assert bool(service.batches) == response.is_success
    assert "access-control-allow-origin" not in response.headers
    return response.status_code


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"content-type": "application/x-www-form-urlencoded"},  # curl -d
        {"content-type": "Application/JSON; charset=utf-8"},
        {"host": "127.0.0.1:8000"},
        {"host": "[::1]:8000"},
        {"origin": "http://localhost:8000", "sec-fetch-site": "same-origin"},
    ],
)
async def test_programs_and_the_dashboard_are_let_in(headers):
    assert await post(headers) == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://site.example"},
        {"origin": "null"},
        {"origin": "http://localhost:3000"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"},
        {"host": "rebound.example:8000", "origin": "http://rebound.example:8000"},
        {"host": "localhost.site.example"},
        {"host": "127.0.0.1.site.example"},
        {"host": "["},
    ],
)
async def test_another_sites_page_cannot_train(headers):
    assert await post(headers) == 403


@pytest.mark.parametrize("kind", ["text/plain", "multipart/form-data; boundary=x"])
async def test_what_a_form_could_shape_into_json_is_refused(kind):
    assert await post({"content-type": kind}) == 415


@pytest.mark.parametrize("path", ["/", "/stats", "/metrics", "/dashboard.json", "/healthz"])
async def test_a_rebound_name_reads_nothing(path):
    async with client_of(Echo(), "rebound.example:8000") as client:
        assert (await client.get(path)).status_code == 403


async def test_a_link_opens_the_dashboard_but_a_frame_does_not():
    async with client_of(Echo()) as client:
        for destination, status in (("document", 200), ("iframe", 403)):
            headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": destination}
            assert (await client.get("/", headers=headers)).status_code == status


@pytest.mark.parametrize("host", ["proxy.example", "127.0.0.1:8000"])
async def test_a_proxy_is_let_in_once_named(host):
    headers = {"host": host, "origin": "https://proxy.example"}
    assert await post(headers) == 403
    assert await post(headers, {"http.allowed_hosts": "proxy.example"}) == 200


@pytest.mark.parametrize(
    ("authorization", "status"),
    [(f"Bearer {TOKEN}", 200), (f"bearer  {TOKEN}", 200), (TOKEN, 401), ("Bearer ", 401),
     (f"Bearer {TOKEN}x", 401), ("Basic !", 401), ("Basic a", 401)],
)  # fmt: skip
async def test_the_token_is_checked(authorization, status):
    headers = {"authorization": authorization, "host": "any.example"}
    assert await post(headers, {"http.token": TOKEN}) == status


async def test_a_browsers_password_is_of_no_use_to_another_site():
    settings, password = {"http.token": TOKEN}, ("anyone", TOKEN)
    assert await post({}, settings, auth=password) == 200
    assert await post({"origin": "https://site.example"}, settings, auth=password) == 403


async def test_only_probes_need_no_token(tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    async with client_of(Echo({"http.token_file": tmp_path / "token"}), "pod.example") as client:
        for path in ("/healthz", "/readyz"):
            assert (await client.get(path)).status_code == 200
        for path in ("/", "/stats", "/metrics", "/dashboard.json", "/docs", "/openapi.json"):
            assert (await client.get(path)).status_code == 401
        assert (await client.get("/metrics", auth=("", TOKEN))).status_code == 200


@pytest.mark.parametrize("token", [{}, {"http.token": " "}])
def test_an_open_address_without_a_token_is_never_bound(token):
    with pytest.raises(UserError, match="token"):
        listen(configured({"http.host": "0.0.0.0"} | token))


def test_the_token_is_in_no_dump_of_the_settings():
    config = configured({"http.token": TOKEN})
    assert TOKEN not in repr(config) + config.model_dump_json() + repr(config.model_dump())
