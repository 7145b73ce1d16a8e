"""Which of a role's rules decides a call, and counting the uses of one with a limit."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from toolcrib import ErrorCode
from toolcrib_server.call.call import Call
from toolcrib_server.catalog.entry import Target
from toolcrib_server.identity.caller import Caller, Rule
from toolcrib_server.refusal import Refusal
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import rule_uses

_LONGEST_PERIOD = 86_400


class Decision(NamedTuple):
    rule: Rule
    evaluated: bool

    @property
    def then(self) -> str:
        return self.rule.settings.then

    def denial(self, target: Target) -> Refusal:
        why = "denies this call" if self.evaluated else "could not be evaluated for this call"
        said = self.rule.settings.message if self.evaluated else "Check its arguments."
        text = f'{target.path} has not run: the rule "{self.rule.name}" {why}. {said}'
        return Refusal(ErrorCode.DENIED, text.strip())


def deciding_rules(call: Call) -> tuple[list[Rule], Decision | None]:
    """The rules that allow it while their limits last, and the one that decides past them.

    A rule that could not be evaluated counts as a match unless it allows.
    """
    limited: list[Rule] = []
    for rule, outcome in call.rules:
        if rule.settings.then == "allow" and not outcome:
            continue
        if not rule.limit:
            return limited, Decision(rule, bool(outcome))
        limited.append(rule)
    return limited, None


def spend(transaction: Transaction, caller: Caller, rule: Rule) -> bool:
    """Count one use, unless the period that ends now has had them all."""
    assert rule.limit is not None
    (most, seconds), now = rule.limit, time.time()
    use = {"user_id": caller.id, "rule": rule.counter}
    recent = sa.select(sa.func.count()).select_from(rule_uses).filter_by(**use)
    recent = recent.where(rule_uses.c.at > now - seconds)
    if transaction.execute(recent).scalar_one() >= most:
        return False
    transaction.execute(rule_uses.insert(), use | {"at": now})
    return True


async def forget_old_uses(store: Store) -> None:
    old = rule_uses.delete().where(rule_uses.c.at < time.time() - _LONGEST_PERIOD)
    await store.delete(old, durable=False)
