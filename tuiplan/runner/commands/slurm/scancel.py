"""`scancel` for tuiplan's ids."""

import signal
from collections.abc import Mapping

from tuiplan.getopt.scanner import Grammar, by_name, names, pairs, scan, words_of
from tuiplan.runner.commands import fields, requests
from tuiplan.runner.commands.context import CallingTask
from tuiplan.runner.commands.job_facts import JobFacts

_GRAMMAR = Grammar(
    valued=names(
        "account clusters name nodelist partition qos reservation sibling signal state user wckey"
    ),
    flags=names("batch cron ctld full hurry interactive me quiet verbose"),
    short=pairs(
        "A=account b=batch c=cron f=full H=hurry i=interactive M=clusters n=name p=partition "
        "q=qos Q=quiet R=reservation s=signal t=state u=user v=verbose w=nodelist"
    ),
    aliases=pairs("jobname=name"),
)


def _signal(caller: CallingTask, text: str) -> int:
    name = "SIG" + text.upper().removeprefix("SIG")
    if not text.isdecimal() and name not in signal.Signals.__members__:
        caller.fail(f"Unknown job signal: {text}")
    return int(text) if text.isdecimal() else signal.Signals[name]


def _is_meant(facts: JobFacts, given: Mapping[str, str]) -> bool:
    name = given.get("name") or facts["name"]
    return fields.has_state(facts, given.get("state", facts["state"])) and name == facts["name"]


def main(caller: CallingTask, words: list[str]) -> None:
    options, plain = scan(words, _GRAMMAR)
    given = by_name(options)
    ids = [word for text in plain for word in text.split(",")]
    steps = {word: step for word in ids if (step := caller.real_step(word))}
    tasks, others = caller.look_up([word for word in ids if word not in steps])
    if not (tasks or steps):
        caller.become_real(words)
    tasks = [facts for facts in tasks if _is_meant(facts, given)]
    number = _signal(caller, given.get("signal", "KILL"))
    besides = [facts["id"] for facts in tasks if facts is not caller.own]
    if besides and number != signal.SIGKILL:
        caller.fail("a task of tuiplan's can be signalled only by itself")
    caller.ask_tuiplan("cancel", besides)
    if caller.own in tasks:
        is_for_script = "batch" in given or any(word.endswith(".batch") for word in ids)
        whom = requests.SCRIPT if is_for_script else requests.STEPS
        whom = requests.ALL if "full" in given else whom
        caller.request(requests.CANCEL if number == signal.SIGKILL else whom, number)
    if others or steps:
        caller.become_real([*words_of(options), *others, *steps.values()])
