"""Text that a notebook shows as a table."""

import html

from swjax.report.cells import printable


class Summary(str):
    """Text, which a notebook shows as a table."""

    markup: str

    @classmethod
    def of(cls, opening: list[str], rows: list[list[str]], notes: list[str]) -> "Summary":
        opening, notes = (list(map(printable, lines)) for lines in (opening, notes))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        summary = cls("\n".join([*opening, "", *lines, "", *notes]))

        def tagged(tag: str, texts: list[str]) -> str:
            return "".join(
                f'<{tag} style="text-align:left">{html.escape(t)}</{tag}>' for t in texts
            )

        table = "".join(
            f"<tr>{tagged('td' if i else 'th', row)}</tr>" for i, row in enumerate(rows)
        )
        # These classes stop a notebook from reading dollar signs as mathematics.
        summary.markup = (
            f'<div class="tex2jax_ignore mathjax_ignore">{tagged("div", opening)}'
            f"<table>{table}</table>{tagged('div', notes)}</div>"
        )
        return summary

    def __repr__(self) -> str:
        return str.__str__(self)

    def _repr_html_(self) -> str:
        return self.markup
