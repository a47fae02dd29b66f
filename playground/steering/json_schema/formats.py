"""The values of `format` that the grammar enforces, as patterns."""

_HEX = "[0-9a-fA-F]"

# RFC 3339, less the year 0, which Python has no date for, and leap seconds outside UTC
_FOURS = "(0[48]|[2468][048]|[13579][26])"
_DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_DATE = f"({_YEAR}-({_DAY})|([0-9]{{2}}{_FOURS}|{_FOURS}00)-02-29)"
_HOUR = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"({_HOUR}:[0-5][0-9](\.[0-9]+)?([zZ]|[+-]{_HOUR})|23:59:60(\.[0-9]+)?[zZ])"
# ISO 8601 lets a duration skip a unit, and have a fraction of a second.
_CLOCK = r"T(\d+H(\d+M)?(\d+(\.\d+)?S)?|\d+M(\d+(\.\d+)?S)?|\d+(\.\d+)?S)"
_DURATION = rf"P((\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)({_CLOCK})?|{_CLOCK}|\d+W)"

# RFC 3986
_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}"
_H16 = f"{_HEX}{{1,4}}"
_LS32 = f"({_H16}:{_H16}|{_IPV4})"
_AFTER_GAP = [*(f"({_H16}:){{{count}}}{_LS32}" for count in (4, 3, 2, 1, 0)), _H16, ""]
_GAPPED = "|".join(f"(({_H16}:){{0,{before}}}{_H16})?::{after}" for before, after in enumerate(_AFTER_GAP))
_IPV6 = f"(({_H16}:){{6}}{_LS32}|::({_H16}:){{5}}{_LS32}|{_GAPPED})"
_SIGNS = r"\w.~!$&'()*+,;=\-"
_NAME, _USER, _SEGMENT, _PATH, _QUERY = (f"([{_SIGNS}{more}]|%{_HEX}{{2}})" for more in ("", ":", ":@", ":@/", ":@/?"))
_AUTHORITY = rf"({_USER}*@)?(\[({_IPV6}|v{_HEX}+\.[{_SIGNS}:]+)\]|{_NAME}*)(:[0-9]*)?"
_URI = rf"[a-zA-Z][a-zA-Z0-9+.-]*:(//{_AUTHORITY}(/{_PATH}*)?|/?({_SEGMENT}{_PATH}*)?)(\?{_QUERY}*)?(#{_QUERY}*)?"

# RFC 1123 and 5321
_LABEL = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_HOSTNAME = rf"{_LABEL}(\.{_LABEL})*"
_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]+"
_EMAIL = rf"{_ATOM}(\.{_ATOM})*@({_HOSTNAME}|\[{_IPV4}\])"

_WHOLE = {
    "date-time": f"{_DATE}[tT]{_TIME}",
    "date": _DATE,
    "time": _TIME,
    "duration": _DURATION,
    "email": _EMAIL,
    "hostname": _HOSTNAME,
    "ipv4": _IPV4,
    "ipv6": _IPV6,
    "uri": _URI,
    "uuid": f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
    # pydantic's names
    "fraction": r"-?\d+(/[1-9]\d*|\.\d+)?",
    "ipvanyaddress": f"({_IPV4}|{_IPV6})",
    **{
        f"uuid{version}": f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}"
        for version in range(1, 9)
    },
}
FORMATS = {name: f"^{pattern}$" for name, pattern in _WHOLE.items()}
