"""Runs first in every Python process under run.py, including those that a test starts.

It keeps Python's sockets on the loopback interface and stands in for the retired modules that
MXNet's tests import: nose, mock and distutils.version.
"""

import functools
import importlib.util
import ipaddress
import re
import socket
import sys
import types
import unittest


class NetworkRefused(OSError):
    """A test tried to reach or look up another machine."""


def require_loopback(host):
    name = host.decode(errors="replace") if isinstance(host, (bytes, bytearray)) else host
    if name in (None, "", "localhost"):
        return
    try:
        if ipaddress.ip_address(name).is_loopback:
            return
    except ValueError:
        pass
    raise NetworkRefused(f"These tests may not reach {name!r}.")


def check_address(sock, address):
    if address is not None and sock.family != socket.AF_UNIX:
        require_loopback(address[0])


def audit(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        check_address(*args)
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        require_loopback(args[0])
    elif event == "socket.getnameinfo":
        require_loopback(args[0][0])


def check_before(method_name):
    """These methods resolve a host name before they raise their audit event, so look at it first."""
    method = getattr(socket.socket, method_name)

    def checked(sock, *args):
        if args and isinstance(args[-1], tuple) and args[-1] and isinstance(args[-1][0], str):
            check_address(sock, args[-1])
        return method(sock, *args)

    setattr(socket.socket, method_name, checked)


def raises(*expected):
    def decorate(test):
        @functools.wraps(test)
        def run(*args, **kwargs):
            with CASE.assertRaises(expected):
                test(*args, **kwargs)

        return run

    return decorate


@functools.total_ordering
class Version:
    """Compares the numbers in a version string, which is all the tests ask of distutils."""

    def __init__(self, text):
        numbers = [int(part) for part in re.match(r"\d+(\.\d+)*", text).group().split(".")]
        self.version = (*numbers, 0, 0)[:3]

    def __eq__(self, other):
        return self.version == (Version(other) if isinstance(other, str) else other).version

    def __lt__(self, other):
        return self.version < (Version(other) if isinstance(other, str) else other).version


def provide(name, **contents):
    module = sys.modules[name] = types.ModuleType(name)
    module.__spec__ = importlib.util.spec_from_loader(name, None)
    vars(module).update(contents, __all__=list(contents))
    return module


def provide_retired_modules():
    assertions = {
        re.sub("[A-Z]", lambda letter: "_" + letter.group().lower(), name): getattr(CASE, name)
        for name in dir(CASE)
        if re.fullmatch("assert[A-Za-z]+", name)
    }
    assertions.update(ok_=CASE.assertTrue, eq_=CASE.assertEqual)
    tools = provide("nose.tools", raises=raises, make_decorator=functools.wraps, **assertions)
    provide("nose", tools=tools, SkipTest=unittest.SkipTest)
    provide("mock", __getattr__=lambda name: getattr(importlib.import_module("unittest.mock"), name))
    if importlib.util.find_spec("distutils") is None:
        provide("distutils", version=provide("distutils.version", LooseVersion=Version, StrictVersion=Version))


CASE = unittest.TestCase()
sys.addaudithook(audit)
for _name in ("bind", "connect", "connect_ex", "sendto", "sendmsg"):
    check_before(_name)
provide_retired_modules()
