"""Tables and text as LaTeX, Markdown, HTML and CSV."""
