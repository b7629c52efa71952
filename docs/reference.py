"""Prints reference.md, from the commands' own help texts."""

from typer.main import get_command

from bltools.cli.main import app


def reference() -> str:
    root = get_command(app)
    parent = root.make_context("bl", [], resilient_parsing=True, terminal_width=110)
    sections = ["# Reference\n\nEach command's `--help`. `make docs` writes this page.\n"]
    for name, command in root.commands.items():
        text = command.get_help(command.make_context(name, [], parent, resilient_parsing=True))
        sections.append(f"## bl {name}\n\n```text\n{text}\n```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    print(reference(), end="")
