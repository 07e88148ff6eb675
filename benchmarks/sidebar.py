"""What the sidebar costs the page with 100 variables and with 5,000, in real JupyterLab.

Run `python benchmarks/sidebar.py`. It needs Chromium, and about two minutes.
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.lab import CURRENT, Page, Server, chromium
from support.sidebar import Sidebar, expect

SIZES = (100, 5000)
CELLS = 15
FRAMES = 200

COUNT_BYTES = f"""() => {CURRENT}.sessionContext.iopubMessage.connect((_, {{ content }}) => {{
    if (content.comm_id) window.bytes += JSON.stringify(content).length;
}})"""

SCROLL = """async (list, frames) => {
    for (let frame = 0; frame < frames; frame += 1) {
        list.scrollTop = (list.scrollTop + 120) % (list.scrollHeight - list.clientHeight);
        await new Promise((resolve) => requestAnimationFrame(resolve));
    }
}"""


def processor_time(page, action):
    """Milliseconds that the page's main thread spends on everything, JupyterLab's own work included."""
    session = page.context.new_cdp_session(page.tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    action()
    metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
    session.detach()
    return metrics["TaskDuration"] * 1000


def measure(page, size):
    sidebar = Sidebar(page)
    page.send(f"%reset -f\nimport threading\nglobals().update({{f'v{{n}}': [n] for n in range({size})}})")
    expect(sidebar.counts).to_have_text(f"{size:,} ok")
    page.tab.evaluate("window.bytes = 0")

    def break_one():
        page.send(f"v{len(cells)}.append(threading.Lock())")
        page.tab.wait_for_timeout(2000)  # polling would be counted
        sidebar.settles()

    cells = []
    for _ in range(CELLS):
        cells.append(processor_time(page, break_one))
    expect(sidebar.counts).to_contain_text(f"{CELLS} failing")
    scrolling = processor_time(page, lambda: sidebar.viewport.evaluate(SCROLL, FRAMES))
    return {
        "bytes sent for a cell that breaks one variable": page.tab.evaluate("bytes") / CELLS,
        "ms of the page's time for that cell, median": statistics.median(cells),
        "ms for a frame of scrolling, mean": scrolling / FRAMES,
        "rows in the page": sidebar.root.get_by_role("treeitem").count(),
    }


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        Server(folder) as server,
        Page(browser, server) as page,
    ):
        page.open([""])
        Sidebar(page).start()
        page.tab.evaluate(COUNT_BYTES)
        small, large = (measure(page, size) for size in SIZES)
    print(f"{'variables':48}{SIZES[0]:>9,}{SIZES[1]:>9,}    ratio")
    for name in small:
        print(f"{name:48}{small[name]:9,.1f}{large[name]:9,.1f}{large[name] / small[name]:9.1f}")


if __name__ == "__main__":
    main()
