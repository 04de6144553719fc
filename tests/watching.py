"""Watching and disturbing a build that runs inline: what it decodes, and each change that it makes to a store."""

import contextlib
import itertools
from unittest import mock

from robobake.storage.local import LocalStore
from robobake.storage.remote import RemoteStore
from robobake.transforms.source.video.decoding import Video
from tests.inline import InlineRunner
from tests.support import barcode, run


class Killed(BaseException):
    """Stands for a signal that a process cannot catch."""


@contextlib.contextmanager
def decoding():
    """Gives a list that gains the barcode of each frame that comes out of a decoder."""
    barcodes = []
    decode = Video.decode

    def watched(video):
        frame = decode(video)
        barcodes.append(barcode(frame.to_ndarray(format="rgb24")))
        return frame

    with mock.patch.object(Video, "decode", watched):
        yield barcodes


@contextlib.contextmanager
def before_each_change(hook):
    """Calls `hook` with a path, before any store writes, moves or removes it."""

    def whole(method):
        def watched(store, path, *arguments):
            hook(path)
            return method(store, path, *arguments)

        return watched

    def one_by_one(method):
        def watched(store, items):
            for item in list(items):
                hook(item if isinstance(item, str) else item[1])
                method(store, [item])

        return watched

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(LocalStore, "remove_folder", whole(LocalStore.remove_folder)))
        for kind in (LocalStore, RemoteStore):
            stack.enter_context(mock.patch.object(kind, "create", whole(kind.create)))
            stack.enter_context(mock.patch.object(kind, "move", one_by_one(kind.move)))
            stack.enter_context(mock.patch.object(kind, "remove", one_by_one(kind.remove)))
        yield


def changes_made_by(action):
    """The paths that it writes, moves or removes, in order."""
    paths = []
    with before_each_change(paths.append):
        action()
    return paths


def is_killed(action, after):
    """Let it make `after` changes, and no more, not even to clean up. False if it finished with those."""
    changes = itertools.count()

    def kill(path):
        if next(changes) >= after:
            raise Killed

    try:
        with before_each_change(kill):
            action()
    except Killed:
        return True
    return False


def verify(out):
    """The command, without the time that it takes to start processes."""
    with mock.patch("robobake.jobs.verify.local_pool", lambda workers: contextlib.nullcontext(InlineRunner())):
        return run("verify", out, "--workers", "1")
