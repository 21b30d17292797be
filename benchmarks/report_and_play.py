"""`gradless report` and `show --csv` on small and large logs, and the playground's frame rate.

The frame rate needs Playwright, and `chromium` on PATH.
"""

from harness import race, seconds, setting, table  # isort: skip

import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import gradless as gl

COMMAND = [sys.executable, "-m", "gradless.cli"]
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
# Two frames that arrive between one repaint and the next count as one.
COUNT_FRAMES = """() => {
    const readout = Bokeh.documents[0].get_model_by_name("readout")
    let last = readout.frame
    window.frames_seen = 0
    const look = () => {
        window.frames_seen += readout.frame != last
        last = readout.frame
        requestAnimationFrame(look)
    }
    look()
}"""
WINDOW_SECONDS = 4


def bumpy(x):
    if x[0] > 3:
        raise ValueError(f"The solver diverged with x[0] = {x[0]}.")
    return x @ x + 10 * np.sin(3 * x[-1]) ** 2


def report_row(folder, evaluations, variables):
    log = Path(folder) / f"{evaluations}-{variables}.db"
    warnings.simplefilter("ignore", gl.FailedEvaluationsWarning)
    bounds = [(-5, 5)] * variables
    result = gl.minimize(bumpy, bounds=bounds, method="cem", budget=evaluations, seed=0, log=log)

    def write_report():
        subprocess.run([*COMMAND, "report", log], check=True, capture_output=True)

    def write_csv():
        with log.with_suffix(".csv").open("wb") as file:
            subprocess.run([*COMMAND, "show", log, "--csv"], check=True, stdout=file)

    report, csv = race(lambda: seconds(write_report), lambda: seconds(write_csv), rounds=2)
    page, rows = (log.with_suffix(suffix).stat().st_size for suffix in (".html", ".csv"))
    return evaluations, variables, result.failures, report, page / 1e3, csv, rows / 1e6


def open_robot(browser, url, largest=False):
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(url + "mppi")
    page.get_by_text("from the goal").wait_for(timeout=120_000)
    for title in ("Samples", "Horizon") if largest else ():
        page.locator(".bk-Slider", has_text=title).get_by_role("slider").press("End")
    page.get_by_text("horizon=70" if largest else "horizon=25").wait_for()
    return page


def frame_row(label, pages):
    began = time.perf_counter()
    for page in pages:
        page.evaluate(COUNT_FRAMES)
    time.sleep(WINDOW_SECONDS)
    frames = min(page.evaluate("frames_seen") for page in pages)
    rate = frames / (time.perf_counter() - began)
    update = re.search(r"update ([\d.]+)", pages[0].inner_text("#status"))[1]
    for page in pages:
        page.close()
    return label, rate, update


def frame_rows(url):
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        rows = [
            frame_row("1,024 samples of 25 steps", [open_robot(browser, url)]),
            frame_row("8,192 samples of 70 steps", [open_robot(browser, url, largest=True)]),
            frame_row("two tabs in view, the slower", [open_robot(browser, url) for _ in range(2)]),
        ]
        browser.close()
    return rows


setting("matplotlib", "bokeh")
with tempfile.TemporaryDirectory() as folder:
    table(
        "The report and the CSV",
        "The whole `gradless report` and `gradless show --csv` commands, each writing a file; the "
        "least of two runs. Every error message differs.",
        ["evaluations", "variables", "failures", "report, s", "report, kB", "CSV, s", "CSV, MB"],
        [report_row(folder, *size) for size in ((1000, 3), (10**6, 10), (10**5, 100))],
    )
arguments = [*COMMAND, "play", "--port", "0", "--no-browser"]
with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
    try:
        table(
            "The playground's MPPI scene",
            f"Frames that headless Chromium drew in {WINDOW_SECONDS} s, with no GPU. The browser "
            "and the server share the machine. The server sends at most 33 a second.",
            ["setting", "frames a second", "controller update, ms"],
            frame_rows(re.search(r"http://\S+", server.stdout.readline())[0]),
        )
    finally:
        server.terminate()
