"""A host's keys. All the cryptography is here: Ed25519 to sign, and HPKE (RFC 9180) to encrypt."""

from typing import Annotated, Self

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from msgspec import Meta, Struct

SIGNATURE = 64  # bytes
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)

Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
Name = Annotated[str, Meta(min_length=1, max_length=64)]


class Peer(Struct, frozen=True, array_like=True):
    """A host as the others know it: its name and its public keys."""

    name: Name
    signing: Key
    sealing: Key

    def has_signed(self, text: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.signing).verify(signature, text)
        except InvalidSignature:
            return False
        return True

    def seal(self, text: bytes, context: bytes) -> bytes:
        """Only this host can open it, and only in the same context."""
        return _SUITE.encrypt(text, X25519PublicKey.from_public_bytes(self.sealing), info=context)


class Secrets(Struct, frozen=True):
    """They are made on their host, and never leave it."""

    signing: Key
    sealing: Key

    @classmethod
    def new(cls) -> Self:
        return cls(
            Ed25519PrivateKey.generate().private_bytes_raw(), X25519PrivateKey.generate().private_bytes_raw()
        )


class Keys:
    def __init__(self, name: str, secrets: Secrets) -> None:
        self._signing = Ed25519PrivateKey.from_private_bytes(secrets.signing)
        self._sealing = X25519PrivateKey.from_private_bytes(secrets.sealing)
        signing, sealing = self._signing.public_key(), self._sealing.public_key()
        self.peer = Peer(name, signing.public_bytes_raw(), sealing.public_bytes_raw())

    def sign(self, text: bytes) -> bytes:
        return self._signing.sign(text)

    def unseal(self, sealed: bytes, context: bytes) -> bytes:
        """Raises ValueError."""
        try:
            return _SUITE.decrypt(sealed, self._sealing, info=context)
        except InvalidTag:
            raise ValueError("it was not encrypted for this host") from None
