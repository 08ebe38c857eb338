"""For PyPI, the README's relative links become absolute, and nothing else in it changes."""

import subprocess
import sys

from harness import CHECKOUT

UNTOUCHED = "[a](#limits) [b](https://example.invalid/x) `calls[0](y)`\n```python\ncalls[0](z)\n```\n"


def test_links_and_pictures_point_into_the_repository(tmp_path):
    page = tmp_path / "README.md"
    page.write_text(f"{UNTOUCHED}[`c`](docs/c.md#part) ![d](docs/d.png)")
    subprocess.run([sys.executable, CHECKOUT / "tools/absolute_links.py", page, "URL", "v1"], check=True)
    assert page.read_text() == f"{UNTOUCHED}[`c`](URL/blob/v1/docs/c.md#part) ![d](URL/raw/v1/docs/d.png)"
