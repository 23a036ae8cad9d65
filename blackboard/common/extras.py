"""How to install an optional part of the package."""

import re
import shlex


def install_hint(extra: str) -> str:
    """The hint names the extra's packages, so it works from a checkout, a wheel or a git URL."""
    from importlib.metadata import PackageNotFoundError, requires  # slow to import

    try:
        requirements = requires("agent-blackboard") or []
    except PackageNotFoundError:
        requirements = []
    marker = re.compile(rf"""\s*;\s*extra == ["']{extra}["']$""")
    packages = [marker.sub("", each) for each in requirements if marker.search(each)]
    if not packages:
        return f"Add the `{extra}` extra: in the checkout, run `pip install '.[{extra}]'`."
    return f"Add the `{extra}` extra's packages: `pip install {shlex.join(packages)}`."
