"""Makes the README the site's first page and the changelog its last, so that their links are checked too."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, page in PAGES.items():
        text = (CHECKOUT / source).read_text().replace("](docs/", "](")
        for name, renamed in PAGES.items():
            text = text.replace(f"]({name}", f"]({renamed}")
        files.append(File.generated(config, page, content=text))
    return files
