"""A small OpenID Connect issuer on loopback: a discovery document, its keys, and signed tokens."""

import threading
import time
import uuid

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.upstream import Answer, Upstream

AUDIENCE = "toolcrib-tests"


class SigningKey:
    def __init__(self, private=None, algorithm="ES256"):
        self.id = uuid.uuid4().hex
        self.private = private or ec.generate_private_key(ec.SECP256R1())
        self.algorithm = algorithm

    @property
    def published(self):
        algorithm = jwt.get_algorithm_by_name(self.algorithm)
        return algorithm.to_jwk(self.private.public_key(), as_dict=True) | {"kid": self.id}


class LocalIssuer(Upstream):
    def __init__(self):
        super().__init__(self._answer)
        self.keys = [SigningKey()]
        self.fetches = 0
        self.down = False
        self.may_answer = threading.Event()
        self.may_answer.set()

    def __exit__(self, *exception):
        self.may_answer.set()
        super().__exit__()

    def _answer(self, request):
        document = self._document(request.target)
        return Answer(503 if self.down else 200, document)

    def _document(self, path):
        if path == "/.well-known/openid-configuration":
            return {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        self.fetches += 1
        self.may_answer.wait()
        return {"keys": [key.published for key in self.keys]}

    def claims(self, **changes):
        """A claim given as None is left out."""
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "ana", "role": "agent"}
        given = usual | {"exp": time.time() + 600} | changes
        return {name: value for name, value in given.items() if value is not None}

    def token(self, key=None, **changes):
        key = key or self.keys[0]
        return jwt.encode(self.claims(**changes), key.private, key.algorithm, {"kid": key.id})
