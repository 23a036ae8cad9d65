"""Cold storage in an S3 bucket. The usual AWS variables give the endpoint, region and keys."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from blackboard.common.errors import Invalid
from blackboard.common.extras import install_hint
from blackboard.log.checks import unreachable

try:
    from obstore.exceptions import BaseError
    from obstore.store import S3Store
except ImportError:
    raise Invalid(
        "Cold storage in S3 needs a library that is not installed.",
        install_hint("s3"),
    ) from None

_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what those keys may do."
_SERVER = "Check the network, AWS_ENDPOINT_URL and AWS_REGION."
_CAUSES = {
    "NoSuchBucket": ("there is no such bucket.", "Make the bucket, or correct the address."),
    "redirect|AuthorizationHeaderMalformed": ("it is in another region.", "Set AWS_REGION."),
    "/latest/api/token|Missing (AccessKeyId|SecretAccessKey)": ("this host has no keys.", _KEYS),
    "40[13] (Unauthorized|Forbidden)|ExpiredToken": ("the server refused the keys.", _KEYS),
    "error sending request|timed out": ("the server does not answer.", _SERVER),
}
_STATUS = re.compile(r"status code: (\d{3}[A-Za-z ]*)")


class Bucket:
    def __init__(self, address: str, instance: str) -> None:
        self.address = address
        bucket, _, prefix = f"{address}/{instance}".removeprefix("s3://").partition("/")
        endpoint = next(filter(None, map(os.environ.get, _ENDPOINTS)), "")
        if endpoint and not re.fullmatch(r"https?://[^\s@?#/]+(/[^\s@?#]*)?", endpoint):
            raise Invalid(
                "AWS_ENDPOINT_URL is not a plain address.",
                "Give one such as https://host:9000, with no keys in it.",
            )
        with self._explained():
            self._store = S3Store(
                bucket,
                prefix=prefix,
                config={"endpoint": endpoint} if endpoint else {},
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "connect_timeout": "5s",
                    "read_timeout": "30s",
                    "timeout": "10m",
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            )

    def make(self) -> None:
        self.names("probe")  # some servers would make a missing bucket at the first write
        self.put("probe", b"")
        self.get("probe")
        self.delete("probe")

    def path(self, name: str) -> Path | None:
        return None

    def put(self, name: str, data: bytes) -> None:
        with self._explained():
            self._store.put(name, data)

    def get(self, name: str) -> bytes | None:
        with self._explained():
            try:
                return bytes(self._store.get(name).bytes())
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None

    def delete(self, name: str) -> None:
        with self._explained(), suppress(FileNotFoundError):
            self._store.delete(name)

    def names(self, prefix: str) -> list[str]:
        with self._explained():
            found = (each["path"] for page in self._store.list() for each in page)
            return sorted(name for name in found if name.startswith(prefix) and "/" not in name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The library's own message is never shown, since a server's reply can quote a key."""
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            for sign, (why, remedy) in _CAUSES.items():
                if re.search(sign, str(error)):
                    raise unreachable(self.address, why, remedy) from None
            status = _STATUS.search(str(error))
            why = f"the server answered {status[1].strip()}." if status else "the request failed."
            raise unreachable(self.address, why, _SERVER) from None
