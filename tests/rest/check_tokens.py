"""Tokens that PyJWT makes: RS256 against a JWKS file, as an identity provider's, and HS256, as Slurm-web's."""

import getpass
import http.client
import json
import os
import time
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from server import output, own_controller, serving

keys = {name: rsa.generate_private_key(65537, 2048) for name in ("old", "new")}
public = [
    json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key())) | {"kid": name} for name, key in keys.items()
]
key_set, secret = Path("jwks.json").resolve(), Path("jwt.key").resolve()
os.umask(0o077)
key_set.write_text(json.dumps({"keys": public}))
secret.write_bytes(os.urandom(32))


def status_with(url: str, token: str) -> int:
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("GET", "/slurm/v0.0.45/jobs", headers={"X-SLURM-USER-TOKEN": token})
    return connection.getresponse().status


with own_controller(f"AuthAltParameters=jwks={key_set},jwt_key={secret},userclaimfield=preferred_username"):
    output("squeue")
    with serving() as (url, _):
        now = time.time()
        claims = {"preferred_username": getpass.getuser(), "iat": now, "exp": now + 600, "aud": ["a", "b"]}
        for name, key in keys.items():
            assert status_with(url, jwt.encode(claims, key, "RS256", {"kid": name})) == 200
        own_claims = {"sun": getpass.getuser(), "iat": int(now), "exp": int(now) + 600}
        assert status_with(url, jwt.encode(own_claims, secret.read_bytes(), "HS256")) == 200

        assert status_with(url, jwt.encode(claims, keys["old"], "RS256", {"kid": "new"})) == 401
        assert status_with(url, jwt.encode(claims, keys["old"], "PS256", {"kid": "old"})) == 401
        assert status_with(url, jwt.encode(claims | {"exp": now - 600}, keys["old"], "RS256", {"kid": "old"})) == 401
        key_set.write_text(json.dumps({"keys": public[1:]}))
        assert status_with(url, jwt.encode(claims, keys["old"], "RS256", {"kid": "old"})) == 401
