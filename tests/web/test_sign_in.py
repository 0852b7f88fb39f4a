"""Sessions, guessing and a sign-on proxy. tests/report/test_acting.py has them in a browser."""

import base64
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from hearank.core import SettingsError, now
from hearank.settings.schedulers import ProxySettings
from hearank.web import guessing
from tests.support.clock import set_clock
from tests.support.lists import make_list
from tests.support.track_record import TAG

RISKS = make_list({"secret-host": 0.1})
READ, WRITE = "r" * 32, "w" * 32
BROWSER = {"Accept": "text/html,*/*"}
PROXY = {"addresses": ["192.0.2.0/30"], "user_header": "X-Forwarded-User"}


def sign_in(client, token=READ, headers=BROWSER, **fields):
    return client.post("/", data={"token": token, **fields}, headers=headers, follow_redirects=False)


def status(client, token=None, **headers):
    return client.get("/v1/top", headers=headers | ({"Authorization": f"Bearer {token}"} if token else {})).status_code


def calling_from(address, client):
    return TestClient(client.app, client=(address, 1))


def test_a_browser_gets_a_form_with_nothing_of_the_fleet_and_a_program_its_error(client_for):
    client = client_for(RISKS, READ)
    for path, action in (("/", '"post">'), ("/metrics", 'action="./"'), ("/v1/hosts/nobody", 'action="../../"')):
        reply = client.get(path, headers=BROWSER)
        assert (reply.status_code, action in reply.text, "secret-host" in reply.text) == (401, True, False)
        assert not any(name.startswith("x-hearank-as") for name in reply.headers)
        assert "Bearer TOKEN" in client.get(path).json()["detail"]


def test_the_cookie_holds_no_token_and_is_kept_from_scripts_and_plain_http(client_for):
    client = client_for(RISKS, READ)
    cookie = sign_in(client, f" {READ}\n").headers["set-cookie"]
    assert cookie.split("; ")[1:] == ["HttpOnly", "Max-Age=43200", "SameSite=lax"]
    assert READ not in cookie + str(base64.urlsafe_b64decode(client.cookies["hearank"].split(".")[0] + "=="))
    assert status(client) == 200
    assert "Secure" in sign_in(client, headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"]
    assert "Secure" in sign_in(TestClient(client.app, "https://testserver")).headers["set-cookie"]


def test_a_session_holds_on_any_replica_until_its_time_or_its_token_ends(client_for, monkeypatch):
    began, first = now(), client_for(RISKS, READ, write_token=WRITE)
    reads, writes = (f"hearank={sign_in(first, one, name='ana').cookies['hearank']}" for one in (READ, WRITE))
    for tokens, expected in {(READ, WRITE): [200, 200], (READ, "new"): [200, 401], ("new", WRITE): [401, 401]}.items():
        other = client_for(token=tokens[0], write_token=tokens[1])
        assert [status(other, cookie=cookie) for cookie in (reads, writes)] == expected
    set_clock(monkeypatch, began + timedelta(hours=11))
    assert "set-cookie" not in first.get("/v1/top").raise_for_status().headers  # use does not prolong it
    set_clock(monkeypatch, began + timedelta(hours=12))
    assert "session has ended" in first.get("/", headers=BROWSER).text


def test_signing_out_ends_that_session_alone(client_for):
    client = client_for(RISKS, READ)
    other, own = (f"hearank={sign_in(client).cookies['hearank']}" for _ in range(2))
    assert client.post("/sign-out", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    client.post("/sign-out").raise_for_status()
    assert (list(client.cookies), status(client, cookie=own), status(client, cookie=other)) == ([], 401, 200)


def test_a_browser_may_keep_no_reply_to_show_after_signing_out(client_for):
    client = client_for(RISKS, READ)
    assert client.get("/v1/top", headers={"Authorization": f"Bearer {READ}"}).headers["Cache-Control"] == "no-cache"
    sign_in(client)
    assert {client.get(path).headers["Cache-Control"] for path in ("/v1/top", "/v1/sources", "/metrics")} == {
        "no-store"
    }


def test_it_leads_on_to_no_address_but_its_own(client_for):
    client = client_for(RISKS, READ)
    for then in ("v1/hosts/a%20b?horizon=6h", "?a=b", "metrics"):
        assert sign_in(client, then=then).headers["location"] == f"./{then}"
    for then in ("//a.example", "https://a.example", "/\\a.example", "v1/../..", "v1/%2e%2E/x", "?\r\nA: b"):
        assert sign_in(client, then=then).headers["location"] == "./"


def test_a_refused_form_says_why_and_keeps_text_as_text(client_for):
    client = client_for(RISKS, READ, write_token=WRITE)
    wrong = sign_in(client, "guess-4711", name=TAG, then=TAG)
    assert (wrong.status_code, TAG in wrong.text, "guess-4711" in wrong.text) == (401, False, False)
    assert "Give your name" in sign_in(client, WRITE).text
    assert sign_in(client, headers={"Origin": "http://testserver:81"}).status_code == 403
    assert client.post("/", content=b"token=\xff%ff&&=").status_code == 401
    assert not client.cookies


def test_two_equal_tokens_are_refused(client_for):
    with pytest.raises(SettingsError, match="are the same"):
        client_for(token=READ, write_token=READ)


def test_guessing_is_limited_but_keeps_out_no_one_with_the_token(client_for, caplog):
    client = client_for(RISKS, READ)
    assert {status(client, "last month's") for _ in range(20)} == {401}
    guesses = [status(client, f"{n:32}") if n % 2 else sign_in(client, f"{n}" * 32).status_code for n in range(9)]
    assert guesses == [401] * 9
    assert (status(client, "x" * 32), sign_in(client, "y" * 32).status_code) == (429, 429)
    assert "10 different wrong tokens" in caplog.text
    assert status(calling_from("192.0.2.9", client), "x" * 32) == 401
    assert (status(client, READ), sign_in(client).status_code, status(client)) == (200, 303, 200)


def test_a_short_token_then_takes_turns_so_that_a_right_guess_does_not_stand_out(client_for, monkeypatch):
    monkeypatch.setattr(guessing, "_LOOKS_FOR_A_TURN", 1)
    monkeypatch.setattr(guessing, "_TURN", guessing._ONCE)
    client = client_for(RISKS, "sesame")
    cookie = f"hearank={sign_in(client, 'sesame').cookies['hearank']}"
    guesser, neighbour = calling_from("2001:db8::1", client), calling_from("2001:db8::2", client)
    assert {status(guesser, f"guess {n}") for n in range(10)} == {401}
    assert [status(neighbour, token) for token in ("sesame", "another", "sesame")] == [200, 429, 429]
    assert (status(neighbour, cookie=cookie), status(calling_from("2001:db8:1::1", client), "sesame")) == (200, 200)


def test_only_the_stated_proxy_names_users_and_their_addresses(client_for):
    client = client_for(RISKS, READ, proxy=PROXY)
    proxy, stranger = calling_from("192.0.2.1", client), calling_from("192.0.2.9", client)
    named = {"X-Forwarded-User": "ana", "X-Forwarded-For": "192.0.2.1"}
    assert (status(proxy, **named), status(proxy), status(stranger, **named)) == (200, 401, 401)
    assert proxy.get("/v1/top", headers=[("X-Forwarded-User", "eve"), ("X-Forwarded-User", "ana")]).status_code == 401

    def guess(caller, number, hops):
        return status(caller, f"{number:032}", **{"X-Forwarded-For": hops})

    assert [guess(stranger, n, f"198.51.100.{n}") for n in range(11)][-1] == 429
    assert [guess(proxy, n, f"198.51.100.{n}, 203.0.113.1:{n}") for n in range(11)][-1] == 429
    assert [guess(proxy, 99, f"::ffff:203.0.113.{n}") for n in (1, 2)] == [429, 401]


@pytest.mark.parametrize("addresses", [[], ["0.0.0.0/0"]])
def test_names_from_anywhere_are_refused(addresses):
    with pytest.raises(ValueError, match="anyone could send"):
        ProxySettings(addresses=addresses, user_header="X-Forwarded-User")
