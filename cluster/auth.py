"""The token that admits nodes and clients to a cluster."""

import os
import secrets
from pathlib import Path


def token_file() -> Path:
    """Where Ray itself looks, so that its own tools work on our clusters."""
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser().absolute()


def write_token(path: Path, token: str | None = None) -> None:
    """Create a token file that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(token or secrets.token_hex(32))


def token_source() -> str:
    """Name the token that Ray will use. Raises if there is none, on which Ray would abort the process."""
    if os.environ.get("RAY_AUTH_TOKEN"):
        return "RAY_AUTH_TOKEN"
    path = token_file()
    if os.environ.get("RAY_AUTH_MODE", "").lower() != "disabled" and not (path.is_file() and path.read_bytes().strip()):
        raise PermissionError(
            f"no token in {path}: copy the token file of the cluster's head there, or name it in RAY_AUTH_TOKEN_PATH"
        )
    return str(path)
