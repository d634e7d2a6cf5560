import os
import pty
import subprocess
import sys
from types import SimpleNamespace

from cxrprep.cli import progress


def test_a_log_gets_loss_rate_and_the_time_left_of_a_resumed_stage(monkeypatch, capsys):
    clock = iter([0.0, 20.0, 21.0])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    show = progress.Progress()

    for done in (50, 60, 61):
        show(SimpleNamespace(stage="train", done=done, total=100, loss=0.25, images_per_second=1200))

    assert capsys.readouterr().err == "  train 60/100, loss 0.2500, 1,200 images/s, 0:01:20 left\n"


def test_a_terminal_gets_its_cursor_back_after_an_error_and_results_stay_on_stdout():
    code = """
import click
from cxrprep.cli.progress import Progress

@click.command()
def command():
    Progress().update("Building [a]", 3, 1000)
    print("result")
    raise click.ClickException("Failed.")

command()
"""
    screen, terminal = pty.openpty()
    result = subprocess.run(
        [sys.executable, "-c", code],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(terminal)
    with open(screen, "rb", buffering=0) as stream:
        shown = stream.read(4096).decode()

    assert result.stdout == b"result\n"
    assert shown.index("Building [a] 3/1,000") < shown.index("\x1b[?25h") < shown.index("Error: Failed.")
