"""Who may log in. The class's file is read for each decision, so a change needs no restart."""

import asyncio
from typing import Any

from jupyterhub.auth import Authenticator
from jupyterhub.utils import maybe_future
from tornado import web

from tapekit.classroom import passwords
from tapekit.classroom.folder import Folder
from tapekit.classroom.throttle import Throttle

_STRANGERS = 4096


class Passwords(Authenticator):  # type: ignore[misc]
    folder: Folder

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._throttle = Throttle()
        self._decoy = passwords.hashed(passwords.generate())

    async def authenticate(self, handler: Any, data: dict[str, str]) -> str | None:
        name = data.get("username", "").lower()
        member = self.folder.load().find(name)
        known = member.password_hash if member and member.active else ""
        # A reset password starts afresh. Unknown names are treated alike, but share a bounded number of counters.
        key = known or hash(name) % _STRANGERS
        if seconds := self._throttle.wait(key):
            raise web.HTTPError(429, f"Too many wrong passwords. Try again in {seconds} seconds.")
        right = await asyncio.to_thread(passwords.matches, known or self._decoy, data.get("password", ""))
        if not (right and member and known):
            return None
        self._throttle.forgive(key)
        return member.login


def for_class(class_folder: Folder) -> type:
    """The class's way of signing in, limited to its roster."""
    sign_in = class_folder.load().settings.sign_in
    base: Any = sign_in.authenticator() if sign_in else Passwords

    class Enrolled(base):  # type: ignore[misc]
        folder = class_folder

        def normalize_username(self, username: str) -> str:
            name = username.lower()
            record = self.folder.load()
            if sign_in is None or name in record.members:
                return name
            return next(
                (each.login for each in record.active() if name in sign_in.aliases(each.login, each.email)), name
            )

        async def check_blocked_users(self, username: str, authentication: Any = None) -> bool:
            """Unlike `check_allowed`, no setting makes JupyterHub skip this."""
            allowed = await maybe_future(super().check_blocked_users(username, authentication))
            return bool(allowed) and self.folder.load().admits(username)

        def is_admin(self, handler: Any, authentication: dict[str, Any]) -> bool:
            return self.folder.load().members[authentication["name"]].instructor

    return Enrolled
