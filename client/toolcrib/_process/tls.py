"""A client's certificates, and what a failed handshake means."""

import os
from dataclasses import dataclass

SCHEME = "https://"
"""Starts the address of a listener that has TLS."""

VARIABLES = {"ca": "TOOLCRIB_TLS_CA", "cert": "TOOLCRIB_TLS_CERT", "key": "TOOLCRIB_TLS_KEY"}

_GIVE_CERTIFICATE = (
    "it may want a client certificate from its `client_ca`: set TOOLCRIB_TLS_CERT and "
    "TOOLCRIB_TLS_KEY"
)
_REMEDIES = {
    ("wrong_version_number", "record layer failure", "record_layer_failure"): (
        "It does not speak TLS there. Check the port, or leave https:// out."
    ),
    ("hostname verification", "not in peer certificate", "hostname mismatch", "address mismatch"): (
        "Its certificate is for another name. Use a name that the certificate lists."
    ),
    ("has expired", "not yet valid"): (
        "A certificate has expired or is not yet valid. Renew it, or check this machine's clock."
    ),
    ("certificate_verify_failed",): (
        "Its certificate is not trusted. Set TOOLCRIB_TLS_CA to the file of the authority that "
        "signed it."
    ),
    ("no_common_signature",): "gRPC cannot use this kind of client key. Use RSA, P-256 or P-384.",
    ("alpn", "no_application_protocol"): "That is not a gRPC port. Check the port.",
}
_HUNG_UP = ("closed", "reset", "broken pipe", "end of tcp stream", "alert", "hung up")


@dataclass(frozen=True, kw_only=True)
class Tls:
    """PEM files for an `https://` address.

    They default to TOOLCRIB_TLS_CA, TOOLCRIB_TLS_CERT and TOOLCRIB_TLS_KEY.
    """

    ca: str | os.PathLike[str] | None = None
    """The authorities to trust, in place of the system's."""
    cert: str | os.PathLike[str] | None = None
    """This client's certificate, for a gateway that asks for one."""
    key: str | os.PathLike[str] | None = None
    """The certificate's private key, unless `cert` holds it too."""


def with_defaults(given: Tls | None) -> Tls:
    """A certificate and its key come from the same place, so that they match."""
    given = given or Tls()
    inherited = Tls(**{name: os.environ.get(each) or None for name, each in VARIABLES.items()})
    pair = given if given.cert or given.key else inherited
    return Tls(ca=given.ca or inherited.ca, cert=pair.cert, key=pair.key)


def remedy_for(failure: str, address: str) -> str:
    """What to do about a connection that failed with these words, if TLS may be the cause."""
    failure = failure.lower()
    hung_up = any(sign in failure for sign in _HUNG_UP)
    if not address.startswith(SCHEME):
        if hung_up and not address.startswith("unix"):
            return f"It hung up. If it has TLS, write {SCHEME}{address.removeprefix('http://')}."
        return ""
    for signs, remedy in _REMEDIES.items():
        if any(sign in failure for sign in signs):
            return remedy
    if not hung_up:
        return ""
    if "handshake" in failure and "alert" not in failure:
        return f"It hung up in the handshake. It may not speak TLS there, or {_GIVE_CERTIFICATE}."
    return f"It hung up, so {_GIVE_CERTIFICATE}."
