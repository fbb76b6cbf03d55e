"""The settings for signing in through a school's OAuth provider or an LTI 1.3 course page."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tapekit.classroom.errors import ClassroomError

_CLIENT = ("client_id", "client_secret")
_METHODS = {
    "oauth": ("oauthenticator.generic.GenericOAuthenticator", (*_CLIENT, "authorize_url", "token_url", "userdata_url")),
    "google": ("oauthenticator.google.GoogleOAuthenticator", _CLIENT),
    "github": ("oauthenticator.github.GitHubOAuthenticator", _CLIENT),
    "azuread": ("oauthenticator.azuread.AzureAdOAuthenticator", (*_CLIENT, "tenant_id")),
    "lti": (
        "ltiauthenticator.lti13.auth.LTI13Authenticator",
        ("client_id", "issuer", "authorize_url", "jwks_endpoint"),
    ),
}


class SignIn(Struct, forbid_unknown_fields=True):
    method: str
    settings: dict[str, Any]
    domain: str | None = None
    """Lets `login@domain` in as `login`, for a roster without emails."""

    @property
    def class_path(self) -> str:
        return _METHODS[self.method][0]

    def authenticator(self) -> Any:
        from traitlets.utils.importstring import import_item

        return import_item(self.class_path)

    def configuration(self, url: str | None) -> dict[str, Any]:
        """A hub behind a proxy cannot work out its own callback address."""
        callback = url and self.method != "lti"
        return ({"oauth_callback_url": f"{url}hub/oauth_callback"} if callback else {}) | self.settings

    def aliases(self, login: str, email: str) -> list[str]:
        """Whole addresses, so that the same name at another domain does not get in."""
        at_domain = f"{login}@{self.domain.lower()}" if self.domain and "@" not in login else ""
        return [alias for alias in (email, at_domain) if alias and alias != login]


def read_sign_in(path: Path) -> SignIn:
    """JupyterHub only logs a misspelt setting, and Zero to JupyterHub does not check them at all."""
    from traitlets import TraitError

    try:
        sign_in = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), SignIn)
    except OSError as error:
        raise ClassroomError(f"{path} cannot be read: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, UnicodeError) as error:
        raise ClassroomError(f"{path} is not a sign-in file: {error}.") from error
    if sign_in.method not in _METHODS:
        raise ClassroomError(f"{path}: the method {sign_in.method!r} is none of {', '.join(_METHODS)}.")
    if missing := [name for name in _METHODS[sign_in.method][1] if not sign_in.settings.get(name)]:
        raise ClassroomError(f"{path}: [settings] lacks {', '.join(missing)}.")
    known = sign_in.authenticator().class_trait_names(config=True)
    for name in sign_in.settings:
        if name.startswith(("allow", "admin_")) or name == "username_map":
            raise ClassroomError(f"{path}: remove {name}. The roster decides who gets in.")
        if name not in known:
            guess = "".join(f" Is it {each}?" for each in difflib.get_close_matches(name, known, 1))
            raise ClassroomError(f"{path}: {sign_in.class_path} has no setting {name!r}.{guess}")
    try:
        sign_in.authenticator()(**sign_in.settings)
    except (TraitError, ValueError) as error:
        raise ClassroomError(f"{path}: {error}") from error
    return sign_in
