"""Commands that take another program's options, with a few of tuiplan's among them."""

import click

from tuiplan.getopt.scanner import Grammar
from tuiplan.inputs import borrowed_options


class Borrowing(click.Command):
    """Its function gets the other program's options as `found`, and what follows as `words`."""

    grammar: Grammar
    unknown: str  # what to say of an option that it lacks
    usage: str

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", self.usage]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = {
            param.opts[-1][2:]: param for param in self.params if isinstance(param, click.Option)
        }
        flags = {"help", *(name for name, param in own.items() if param.is_flag)}
        grammar = self.grammar._replace(
            valued={*self.grammar.valued, *own.keys() - flags},
            flags={*self.grammar.flags, *flags},
            short={**self.grammar.short, "h": "help"},
        )
        found, words = borrowed_options.read(args, grammar, self.unknown)
        ours = [each for each in found if each.name in own or each.name == "help"]
        spelt = [f"--{name}" if value is None else f"--{name}={value}" for name, value, _ in ours]
        rest = super().parse_args(ctx, spelt)
        ctx.params.update(found=[each for each in found if each not in ours], words=words)
        return rest
