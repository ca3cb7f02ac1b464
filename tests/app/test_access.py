import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from steadyfit_app.access import PAGES
from steadyfit_app.context import Service
from steadyfit_app.main import create_app
from steadyfit_store import tokens
from steadyfit_store.tables import TokenRow
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.deployment import problem

READING_RELEASES = {("get", f"/v1/releases{rest}") for rest in ("", "/{id}", "/{id}/model", "/{id}/card")}


@pytest.fixture
def token(store):
    """Creates one, and gives its header."""

    def create(scope):
        with store.database.writing() as session:
            return {"Authorization": f"Bearer {tokens.create_token(session, 'test', scope)[1]}"}

    return create


@on_sqlite
@pytest.mark.slow
def test_every_route_needs_a_token_and_a_release_token_only_reads_releases(api, token):
    headers = {"none": {}, "wrong": {"Authorization": "Bearer x"}, "release": token("release"), "lab": token("lab")}
    document = api.get("/openapi.json")
    routes = {(method, path) for path, methods in document["paths"].items() for method in methods}
    assert len(routes) > 40
    for method, path in routes - {("get", "/health")}:
        url = path.format(id="0", name="digits", chart="curves")
        answers = {who: api.http.request(method, url, headers=header) for who, header in headers.items()}
        assert problem(answers["none"], 401)["code"] == problem(answers["wrong"], 401)["code"] == "unauthorized"
        assert answers["none"].headers["www-authenticate"] == "Bearer"
        assert (answers["release"].status_code == 403) == ((method, path) not in READING_RELEASES)
        assert answers["lab"].status_code not in (401, 403)
        assert document["paths"][path][method]["security"] == [{"HTTPBearer": []}]
    assert {api.http.get(path).status_code for path in ("/health", "/docs", "/")} == {200}


def test_what_the_pages_show_needs_a_token_and_this_machines_name_and_their_shell_holds_nothing(api, token):
    experiment = api.submit(digits(name="a secret name")).rpartition("/")[2]
    paths = [
        page.replace("/ui", "/ui/parts", 1).format(id=experiment, name="digits") + f"?experiment={experiment}"
        for page in PAGES
    ]
    assert len(paths) > 10
    for path in paths:
        for header, code in {"Host": "forbidden_host", "Origin": "forbidden_origin"}.items():
            assert problem(api.http.get(path, headers={header: "lab.example"}), 403)["code"] == code
    release, lab = token("release"), token("lab")
    for path in paths:
        assert problem(api.http.get(path), 401)["code"] == "unauthorized"
        assert (api.http.get(path, headers=release).status_code == 403) == ("releases" not in path)
        shell = api.http.get(path.replace("/parts", ""))
        assert shell.content == api.http.get("/ui/static/shell.html").content
        assert "default-src 'none'; script-src 'self';" in shell.headers["content-security-policy"]
    for path in ("/ui/parts/upload", "/ui/parts/new"):
        assert [api.http.post(path, headers=header).status_code for header in ({}, release)] == [401, 403]
    assert "Authorize button" in problem(api.http.get("/ui/parts/menu"), 401)["detail"]
    assert "a secret name" in api.http.get("/ui/parts", headers=lab).text
    assert problem(api.http.get("/ui/static/shell.py"), 404)["code"] == "not_found"


def test_a_release_token_sees_only_finished_releases(api, privatized, work_here, token):
    [privatization] = privatized(digits())
    finished = api.post(f"{privatization}/releases")["id"]
    work_here()
    waiting = api.post(f"{privatization}/releases")["id"]
    api.http.headers.update(token("release"))
    assert [release["id"] for release in api.get("/v1/releases")["items"]] == [finished]
    page = api.http.get("/ui/parts/releases").text
    assert (finished in page, waiting in page) == (True, False)
    for part in ("", "/model"):
        assert api.http.get(f"/v1/releases/{finished}{part}").status_code == 200
        assert problem(api.http.get(f"/v1/releases/{waiting}{part}"), 404)["code"] == "not_found"


def test_only_a_hash_is_stored_and_revoking_the_last_token_leaves_the_service_closed(api, store, token):
    header = token("lab")
    with store.database.writing() as session:
        [row] = session.execute(select(TokenRow.__table__)).all()
        tokens.revoke_token(session, row.id)
    assert header["Authorization"][-20:] not in str(row)
    assert {api.http.get("/v1/experiments", headers=sent).status_code for sent in (header, {})} == {401}


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, None),
        ({"Host": "[::1]:8000"}, None),
        ({"Host": "lab.example:8000"}, "forbidden_host"),
        ({"Host": "127.0.0.1.lab.example"}, "forbidden_host"),
        ({"Origin": "http://lab.example"}, "forbidden_origin"),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, "forbidden_origin"),
        ({"Origin": "null"}, "forbidden_origin"),
    ],
)
@on_sqlite
def test_with_no_token_created_only_this_machines_own_pages_are_answered(api, headers, code):
    assert api.http.post("/v1/experiments", json=digits(), headers=headers).json().get("code") == code
    assert len(api.get("/v1/experiments")["items"]) == (code is None)


@on_sqlite
def test_beyond_loopback_nothing_is_open_even_before_the_first_token(store, token):
    with TestClient(create_app(Service(store, is_on_loopback=False)), "http://localhost") as http:
        assert http.get("/v1/experiments").status_code == 401
        assert http.get("/v1/experiments", headers=token("lab") | {"Host": "lab.example"}).status_code == 200
