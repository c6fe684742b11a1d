"""The comparison as a picture: bars for each figure, on a scale from zero."""

from html import escape

from comparison import ROWS, peer_version
from measuring import Results, show

COLOURS = {
    "revenge": "#1f6fb2",
    "JetStream": "#909090",
    "Synced": "#b8b8b8",
    "Fast ingest": "#b8b8b8",
}
COLUMNS, PANEL_WIDTH, PANEL_HEIGHT, BAR_LENGTH, MARGIN, TOP = 3, 300, 124, 150, 16, 60


def text(x: float, y: float, words: str, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-weight="{weight}">{escape(words)}</text>'


def plot(results: Results) -> str:
    rows = [row for row in ROWS if row.load != "idle"]
    shapes = [
        text(
            MARGIN,
            22,
            f"Three replicas, 1 KiB items. Revenge syncs before every ack; JetStream {peer_version()} does so only as Synced.",
            "bold",
        ),
        text(
            MARGIN,
            40,
            "Medians with their range. Longer is better in the top row, shorter below.",
        ),
    ]
    for place, row in enumerate(rows):
        left = MARGIN + place % COLUMNS * PANEL_WIDTH
        top = TOP + place // COLUMNS * PANEL_HEIGHT
        shapes.append(text(left, top + 14, row.title, "bold"))
        runs = {
            system: results.values(f"{system}, {row.load}", row.figure)
            for system in COLOURS
            if f"{system}, {row.load}" in results.runs
        }
        scale = BAR_LENGTH / max(max(values) for values in runs.values())
        for line, (system, values) in enumerate(runs.items()):
            x, y = left + 80, top + 24 + 22 * line
            median = results.median(f"{system}, {row.load}", row.figure)
            low, high = x + min(values) * scale, x + max(values) * scale
            shapes += [
                text(left, y + 13, system),
                f'<rect x="{x}" y="{y}" width="{median * scale:.1f}" height="17" fill="{COLOURS[system]}"/>',
                f'<path d="M{low:.1f} {y + 8.5}H{high:.1f}" stroke="#222"/>',
                text(high + 5, y + 13, show(median)),
            ]
    width, height = MARGIN + COLUMNS * PANEL_WIDTH, TOP + -(-len(rows) // COLUMNS) * PANEL_HEIGHT
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#222">',
            f'<rect width="{width}" height="{height}" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
