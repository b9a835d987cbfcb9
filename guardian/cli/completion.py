"""`guardian completion`."""

import argparse

from argcomplete.shell_integration import shellcode


def completion_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", nargs="?", choices=["bash", "zsh", "fish"], default="bash")


def completion(args: argparse.Namespace) -> None:
    print(shellcode(["guardian"], shell=args.shell))
