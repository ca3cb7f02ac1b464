"""Bearer tokens. Only their hashes are stored; with 256 random bits, a plain hash cannot be searched."""

import hashlib
import secrets
from collections.abc import Sequence

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from steadyfit.base.errors import SteadyfitError
from steadyfit_store.clock import utc_now
from steadyfit_store.tables import Scope, TokenRow


class TokenError(SteadyfitError):
    """No such token can be made, or found."""


def create_token(session: Session, name: str, scope: Scope) -> tuple[TokenRow, str]:
    """Store a new token, and return its row and its secret, which can never be read again."""
    if not name.isprintable() or len(name) > 200:
        raise TokenError("Give a name of up to 200 characters, on one line.")
    secret = f"steadyfit_{secrets.token_urlsafe(32)}"
    row = TokenRow(name=name, scope=scope, sha256=_hash(secret))
    session.add(row)
    session.flush()
    return row, secret


def all_tokens(session: Session) -> Sequence[TokenRow]:
    """Return every token, revoked ones too, oldest first."""
    return session.scalars(select(TokenRow).order_by(TokenRow.id)).all()


def revoke_token(session: Session, token_id: int) -> TokenRow:
    """Revoke a token, if it is not revoked yet, and return its row. Raises `TokenError` for an unknown id."""
    row = next((row for row in all_tokens(session) if row.id == token_id), None)
    if row is None:
        raise TokenError(f"There is no token {token_id}. `steadyfit token list` gives their ids.")
    row.revoked_at = row.revoked_at or utc_now()
    return row


def any_created(session: Session) -> bool:
    """Return whether a token was ever created. Revoked ones count, so revoking the last does not open the service."""
    return bool(session.scalar(select(exists(TokenRow))))


def find_token(session: Session, secret: str) -> TokenRow | None:
    """Return the token with this secret, or None if it is unknown or revoked."""
    return session.scalar(select(TokenRow).filter_by(sha256=_hash(secret), revoked_at=None))


def recorded_name(token: TokenRow) -> str:
    """Return the name under which a ledger records what was done with this token. One with none goes by its id."""
    return token.name.strip() or f"token {token.id}"


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
