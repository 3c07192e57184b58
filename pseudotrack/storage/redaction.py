"""URLs without their credentials, alone or inside a message."""

import os
import re
from urllib.parse import urlsplit

# These only find where a URL is. Up to its query, taking too much does no harm: that part is kept.
_START = r"\b[a-z][a-z0-9+]{0,30}://(?:(?!\w{1,30}://)[^\n?])*"
# In a message a query may hold spaces, so it ends with the line's last word that joins parameters.
_IN_MESSAGE = re.compile(rf"""{_START}(?:\?(?=\S)(?:[^\n]*&)?(?:\S*[^\s.,:;)'"])?)?""", re.IGNORECASE)
_LEADING = re.compile(rf"\s*(?:\w+::)*(?:{_START})+(?:\?.*)?", re.IGNORECASE)
_ONE_OF_CHAIN = re.compile(rf"{_START}(?:\?.*)?", re.IGNORECASE)
_PARAMETER = re.compile(r"[;&#][\w.-]+=")  # such as `;jsessionid=` and `#access_token=`


def redact(text: str | os.PathLike[str]) -> str:
    """The text with only the scheme, host and path of each URL in it.

    A text that begins with a URL is taken to be that URL, so its whole query goes, whatever that holds.
    """
    text = os.fspath(text)
    if "://" not in text or not any(mark in text for mark in "@?;&#"):  # spares a million parsings
        return text
    end = leading.end() if (leading := _LEADING.match(text)) else 0
    return _ONE_OF_CHAIN.sub(_public, text[:end]) + _IN_MESSAGE.sub(_public, text[end:])


def _public(found: re.Match[str]) -> str:
    scheme, _, rest = found[0].partition("://")
    while "@" in rest and not _starts_with_host(rest):
        rest = rest.partition("@")[2]
    place, mark, query = rest.partition("?")
    if scheme.lower() in ("http", "https"):
        return f"{scheme}://{_PARAMETER.split(place)[0]}"
    # A key in a bucket may hold a question mark.
    return f"{scheme}://{place}{'' if '=' in query else mark + redact(query)}"


def _starts_with_host(text: str) -> bool:
    """A password that holds `/`, `?` or `#` ends the host early, and shows as a port that is no number."""
    try:
        parts = urlsplit(f"//{text}")
        return parts.username is None and (parts.port is not None or not parts.netloc.endswith(":"))
    except ValueError:
        return False
