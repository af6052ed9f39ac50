"""MkDocs hooks: the README is the home page, with its links seen from docs/."""

import re
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"


def on_page_markdown(markdown: str, page, **_) -> str:
    if page.file.src_uri != "index.md":
        return markdown
    text = README.read_text("utf-8")
    text = re.sub(r"\]\(vignettes/[^)]*\)", "](vignettes.md)", text)
    # The repository's other files are not on the site, so links to them become plain text.
    text = re.sub(r"\[([^\]]*)\]\((?!docs/|vignettes\.md|https?:|#)[^)]*\)", r"\1", text)
    return text.replace("](docs/", "](")
