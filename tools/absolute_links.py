"""Point the README's relative links and pictures at a GitHub repository, since PyPI has no such files."""

import argparse
import re
from pathlib import Path

# Code comes first, so that what only looks like a link there is passed over.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?!\w+:|#)(?P<path>[^)\s]+)\)", re.DOTALL)
PICTURES = (".png", ".svg", ".jpg", ".gif")


def with_absolute_links(text: str, repository: str, commit: str) -> str:
    def replace(match: re.Match[str]) -> str:
        path = match["path"]
        if path is None:
            return match[0]
        return f"]({repository}/{'raw' if path.endswith(PICTURES) else 'blob'}/{commit}/{path})"

    return CODE_OR_LINK.sub(replace, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path, help="in the repository's root; it is rewritten")
    parser.add_argument("repository", help="its URL")
    parser.add_argument("commit")
    args = parser.parse_args()
    text = with_absolute_links(args.page.read_text("utf-8"), args.repository, args.commit)
    args.page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
