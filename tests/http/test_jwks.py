"""Tokens from an identity provider."""

import asyncio
import json
from hashlib import sha256

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness import SECRET, make_token
from harness.docs import blocks
from harness.http import bearer
from sessionwire.client import SessionwireError, blocking, connect
from sessionwire.server import ConfigurationError, Sessionwire

SHARED = b"a symmetric key that a provider wrongly published"
KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
    "HS256": SHARED,
}
KEYS["PS256"] = KEYS["RS256"]


def signed(algorithm, kid=None, **claims):
    claims = {"sub": "ada", "exp": 2**33, "aud": "chat", "iss": "idp", **claims}
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, KEYS[algorithm], algorithm, {"kid": kid or algorithm})


class Provider:
    def __init__(self):
        self.published = list(KEYS)
        self.fetches = 0
        self.down = False
        self.head, self.document = "200 OK", None

    async def answer(self, reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        self.fetches += 1
        if not self.down and b"User-Agent: sessionwire\r\n" in request:
            keys = [self.public(name) | {"kid": name} for name in self.published]
            document = {"keys": keys} if self.document is None else self.document
            writer.write(f"HTTP/1.0 {self.head}\r\n\r\n{json.dumps(document)}".encode())
        writer.close()

    @staticmethod
    def public(name):
        key = SHARED if name == "HS256" else KEYS[name].public_key()
        return jwt.get_algorithm_by_name(name).to_jwk(key, as_dict=True)


@pytest.fixture
async def provider(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    provider = Provider()
    async with await asyncio.start_server(provider.answer, "127.0.0.1", 0) as listener:
        provider.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/keys"
        yield provider


@pytest.fixture
async def server(serve, provider):
    return await serve(jwks_url=provider.url, audience="chat", issuer="idp")


@pytest.fixture
def statuses(server, http):
    api = http(server.url)

    async def statuses(*tokens):
        asked = [api.get("/v1/sessions", headers=bearer(token)) for token in tokens]
        return {response.status_code for response in await asyncio.gather(*asked)}

    return statuses


async def test_public_keys_and_the_secret_both_work(provider, statuses):
    assert await statuses(*map(signed, ["RS256", "PS256", "ES256", "EdDSA"]), make_token()) == {200}
    assert provider.fetches == 1


async def test_wrong_tokens(server, statuses):
    wrong = [
        signed("ES256", aud="mail"),
        signed("ES256", aud="mail", client_id="chat"),
        signed("ES256", aud="a chatter"),
        signed("ES256", aud=None),
        signed("ES256", aud=None, client_id="mail"),
        signed("ES256", iss="other"),
        make_token(aud="mail"),
        signed("ES256", exp=1),
        signed("ES256", kid="RS256"),
        signed("RS256", kid="ES256"),
        signed("RS256", kid="HS256"),
        signed("HS256"),
        signed("HS256", kid="RS256"),
        jwt.encode({"sub": "ada", "exp": 2**33}, None, "none", {"kid": "RS256"}),
    ]
    assert await statuses(*wrong) == {401}
    await server.restart(secret=None)
    assert await statuses(*wrong, make_token()) == {401}


async def test_a_key_whose_private_half_is_published_is_not_trusted(provider, statuses):
    keys = [
        jwt.get_algorithm_by_name(name).to_jwk(KEYS[name], as_dict=True) | {"kid": name}
        for name in ("RS256", "ES256")
    ]
    provider.document = {"keys": keys}
    assert await statuses(signed("RS256"), signed("ES256")) == {401}


async def test_keys_rotate_without_a_fetch_for_each_unknown_one(server, provider, statuses):
    provider.published = ["ES256"]
    assert await statuses(signed("ES256")) == {200}
    provider.published = ["EdDSA"]
    assert await statuses(*(signed("EdDSA", kid=str(n)) for n in range(5))) == {401}
    assert provider.fetches == 1
    await server.clock.advance(10)
    assert await statuses(signed("EdDSA")) == {200}
    assert await statuses(signed("ES256")) == {401}


async def test_an_outage_is_not_the_tokens_fault(server, provider, statuses):
    assert await statuses(signed("ES256")) == {200}
    provider.down = True
    await server.clock.advance(minutes=6)
    assert await statuses(signed("ES256")) == {200}
    assert await statuses(signed("ES256", kid="new")) == {503}
    await server.clock.advance(hours=1)
    assert await statuses(signed("ES256")) == {503}
    provider.down = False
    await server.clock.advance(10)
    assert await statuses(signed("ES256")) == {200}


async def test_a_set_without_usable_keys_withdraws_them(server, provider, statuses):
    key = provider.public("ES256") | {"kid": "ES256"}
    junk = [None, {}, {"kty": "RSA", "kid": "a"}, key | {"kid": []}, key | {"alg": {}, "x": 1}]
    secret = provider.public("HS256") | {"kid": "ES256"}
    for withdrawn in [], None, junk, [secret], [key | {"use": "enc"}]:
        for keys, status in ([*junk, key], 200), (withdrawn, 401):
            provider.document = {"keys": keys}
            await server.clock.advance(minutes=5)
            assert await statuses(signed("ES256")) == {status}


async def test_an_answer_that_is_no_key_set_is_an_outage(server, provider, statuses):
    assert await statuses(signed("ES256")) == {200}
    answers = [("200 OK", {"error": "busy"}), ("200 OK", []), ("500 Error", {"keys": []})]
    answers.append((f"302 Found\r\nLocation: {provider.url}/moved", None))
    for provider.head, provider.document in answers:
        await server.clock.advance(minutes=5)
        assert await statuses(signed("ES256"), signed("ES256", kid="new")) == {200, 503}
    assert provider.fetches == 1 + len(answers)


async def hello(server, token):
    return await (await server.connect()).ask({"type": "hello", "token": token})


async def test_a_cut_token_is_not_blamed_on_its_key(server):
    for token in signed("RS256"), signed("ES256"), signed("EdDSA"):
        for cut in range(1, 5):
            assert "not a whole" in (await hello(server, token[:-cut]))["message"]
        changed = token.rpartition(".")[0] + "." + "A" * len(token.rpartition(".")[2])
        assert "signature is wrong" in (await hello(server, changed))["message"]


async def test_an_issuers_clock_may_be_30_seconds_ahead(server, statuses):
    now = server.clock.now() // 1000
    assert await statuses(signed("ES256", nbf=now + 30), make_token(nbf=now + 30)) == {200}
    assert await statuses(signed("ES256", nbf=now + 31), make_token(nbf=now + 31)) == {401}


async def test_the_defaults_grant_nothing(server, http):
    token = signed("ES256", app_metadata={"role": "admin"})
    assert (await hello(server, token))["role"] == "user"
    response = await http(server.url).get("/v1/sessions/ada:chat", headers=bearer(token))
    assert response.status_code == 403


@pytest.fixture
def recipe(serve, provider):
    """A server as the docs set it up, but for the keys' address."""

    async def recipe(heading, published_at, **more):
        exec(blocks("docs/access.md", "python", heading)[0], names := {"Sessionwire": dict})
        settings = names["wire"]
        assert settings["jwks_url"] == published_at + "/.well-known/jwks.json"
        return await serve(**settings | {"jwks_url": provider.url, "secret": None} | more)

    return recipe


async def role_after_a_chat(server, token):
    async with connect(server.url, token=token) as client:
        session = await client.session(f"{client.prefix}chat")
        await session.add_message("assistant" if client.role == "operator" else "user", "Hello")
        with pytest.raises(SessionwireError, match="is not granted"):
            await client.session("bob:chat")
        return client.role


UUID = "7d1c5b52-93a4-4f0e-8a67-2b9e0c4d6f13"


async def test_supabase(recipe):
    issuer = "https://PROJECT.supabase.co/auth/v1"
    server = await recipe("Supabase", issuer, secret=SECRET)
    times = {"iat": 1_700_000_000, "exp": 2**33}
    user = times | {
        "iss": issuer,
        "sub": UUID,
        "aud": "authenticated",
        "role": "authenticated",
        "aal": "aal1",
        "amr": [{"method": "password", "timestamp": times["iat"]}],
        "session_id": UUID,
        "is_anonymous": False,
        "app_metadata": {"provider": "email", "providers": ["email"]},
        "user_metadata": {"role": "admin"},
    }
    for sign in lambda claims: signed("ES256", **claims), lambda claims: jwt.encode(claims, SECRET):
        for more, role in [
            ({}, "user"),
            ({"role": "admin"}, "user"),
            ({"app_metadata": {"role": "operator"}}, "operator"),
            ({"app_metadata": {"role": "owner"}}, "user"),
            ({"app_metadata": "admin"}, "user"),
        ]:
            assert await role_after_a_chat(server, sign(user | more)) == role
    for role in "anon", "service_role":
        key = jwt.encode(times | {"iss": "supabase", "ref": "PROJECT", "role": role}, SECRET)
        assert "no sub claim" in (await hello(server, key))["message"]
    for role in "viewer", "admin":
        assert (await hello(server, server.wire.token("ada", role)))["role"] == role


async def test_auth0(recipe, http):
    server = await recipe("Auth0", tenant := "https://TENANT.auth0.com")
    user = {
        "iss": f"{tenant}/",
        "sub": "auth0|123",
        "aud": ["API_ID", f"{tenant}/userinfo"],
        "azp": "an app",
        "scope": "openid profile",
    }
    roles = "https://example.com/roles"
    for more, role in [
        ({}, "user"),
        ({roles: []}, "user"),
        ({roles: ["Editors", {}, "operator", "viewer"]}, "operator"),
    ]:
        assert await role_after_a_chat(server, signed("RS256", **user | more)) == role
    for sessions, status in ([], 403), (["*"], 200):
        headers = bearer(signed("RS256", **user, sessions=sessions))
        url = f"/v1/sessions/:{sha256(b'auth0|123').hexdigest()[:32]}:chat"
        assert (await http(server.url).get(url, headers=headers)).status_code == status

    await server.restart(role_claim="https://example.com/app.chat.role")
    nested = {"https://example.com/app": {"chat": {"role": "admin"}}}
    assert (await hello(server, signed("RS256", **user | nested)))["role"] == "admin"
    with pytest.raises(ConfigurationError, match="dotted path"):
        Sessionwire(secret=SECRET, role_claim="app_metadata.")


async def test_cognito(recipe):
    server = await recipe("Cognito", pool := "https://cognito-idp.REGION.amazonaws.com/POOL_ID")
    user = {"iss": pool, "sub": UUID, "jti": UUID, "origin_jti": UUID, "auth_time": 1_700_000_000}
    access = {"token_use": "access", "aud": None, "client_id": "CLIENT_ID", "username": "ada"}
    identity = {"token_use": "id", "aud": "CLIENT_ID", "cognito:username": "ada"}
    for kind in access, identity:
        assert await role_after_a_chat(server, signed("RS256", **user | kind)) == "user"
        grouped = user | kind | {"cognito:groups": ["eu-west-1_POOL_Google", "admin"]}
        assert await role_after_a_chat(server, signed("RS256", **grouped)) == "admin"
    other_app = signed("RS256", **user | access | {"client_id": "another"})
    assert "its client_id is not" in (await hello(server, other_app))["message"]


async def test_no_subjects_prefix_covers_anothers(server):
    digest = sha256(b"auth0|123").hexdigest()[:32]
    plain = ["ada", "ada@example.com", "auth0_123", digest, "a~", "x" * 123]
    others = ["auth0|123", "ada:", "ada:chat", f":{digest}", ":", "*", "a*", "~ada", "ada\n", "é"]
    prefixes = []
    for sub in [*plain, *others, "x" * 124, "x" * 256]:
        async with connect(server.url, token=server.wire.token(sub)) as client:
            await client.session(f"{client.prefix}chat")
            assert (client.prefix == f"{sub}:") == (sub in plain)
            prefixes.append(client.prefix)
    assert all(sum(other.startswith(each) for other in prefixes) == 1 for each in prefixes)

    def prefix_in_a_thread():
        with blocking.connect(server.url, token=server.wire.token("auth0|123")) as client:
            return client.prefix

    assert await asyncio.to_thread(prefix_in_a_thread) == f":{digest}:"
