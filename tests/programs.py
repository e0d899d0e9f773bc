"""Programs that pip cannot install. A test that lacks one is skipped, or fails under `--no-skips`."""

import shutil
import subprocess

import pytest


def needs(*names):
    """The path of the first of these programs that is on the PATH."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def chromium():
    return needs("chromium", "chromium-browser", "google-chrome")


def git(*arguments, folder=None):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output([needs("git"), *identity, *arguments], cwd=folder, text=True)
