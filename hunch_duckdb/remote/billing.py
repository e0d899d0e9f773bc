"""The most that a request can cost. Servers bill in different ways, so their replies refine the bound."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hunch_duckdb.engines.remote import RemoteEngine, Usage, encode
from hunch_duckdb.engines.settings import Price
from hunch_duckdb.errors import BudgetError
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.spec.prompt import Prompt, State
from hunch_duckdb.store.journal import Charge

_OVERHEAD_TOKENS = 275
_HEADROOM = 2


class EncodedRequest(NamedTuple):
    """What is sent, and the sizes that its cost depends on."""

    content: bytes
    state_bytes: int
    state_words: int
    questions: int
    output_tokens: int

    @classmethod
    def of(cls, engine: RemoteEngine, pending: PendingRequest) -> "EncodedRequest":
        return cls._of(engine, pending.state, pending.prompts)

    @classmethod
    def planned(cls, engine: RemoteEngine, pending: PendingRequest) -> list["EncodedRequest"]:
        """Every request that the answers take, which is several for a choice that is asked in rounds."""
        return [cls._of(engine, pending.state, prompts) for prompts in engine.planned(pending.prompts)]

    @classmethod
    def _of(cls, engine: RemoteEngine, state: State, prompts: Mapping[str, Prompt]) -> "EncodedRequest":
        content, text = encode(engine.body(state, prompts)), encode(state)
        return cls(content, len(text), len(text.split()), len(prompts), engine.most_output_tokens(prompts))


class Billing(NamedTuple):
    """What one server's replies have shown about how it bills one model. Each field only ever rises."""

    known: bool = False
    bills_state_once: bool = False
    """Until a reply proves this, the state is assumed to be billed again for each question."""
    input_factor: float = 1.0
    output_factor: float = 1.0
    stated_rate: float = 0.0
    """The most dollars a token among the replies that stated a cost above the price."""

    def worst_case(self, request: EncodedRequest, price: Price) -> Charge:
        """The most that one attempt can cost."""
        read = round(self._input_tokens(request) * self.input_factor)
        written = round(request.output_tokens * self.output_factor)
        dollars = max(price.of(read, written, cache_writes=read), self.stated_rate * (read + written))
        return Charge(1, read, written, dollars, unconfirmed=1)

    def after(self, request: EncodedRequest, usage: Usage | None, price: Price) -> "Billing":
        """With what one more answered request showed."""
        if usage is None:
            return self._replace(known=True)
        read, written = usage.input_tokens, usage.output_tokens or 0
        least_if_repeated = request.questions * request.state_words  # A word is at least one token.
        excess = read / self._input_tokens(request)
        stated = usage.dollars or 0
        return self.merged(
            Billing(
                known=True,
                bills_state_once=request.questions > 1 and read < least_if_repeated,
                input_factor=_HEADROOM * excess if excess > 1 else 1,
                output_factor=_HEADROOM * written / request.output_tokens,
                stated_rate=_HEADROOM * stated / (read + written) if stated > price.of(read, written) else 0,
            )
        )

    def merged(self, other: "Billing") -> "Billing":
        return Billing._make(map(max, self, other))

    def _input_tokens(self, request: EncodedRequest) -> int:
        """No tokenizer makes more than one token of a byte."""
        repeats = 0 if self.bills_state_once else request.questions - 1
        return _OVERHEAD_TOKENS + len(request.content) + repeats * (_OVERHEAD_TOKENS + request.state_bytes)


def enforceable_price(engine: RemoteEngine, budgets: Sequence[Budget]) -> Price:
    """The engine's price as of now. An unknown one counts as 0, unless a cap needs it."""
    if price := engine.price:
        return price
    for budget in budgets:
        if budget.needs_price:
            raise BudgetError(
                f"The price of {engine.model} is unknown, so {budget.name} cannot be enforced; "
                f"nothing asked. Set {engine.price_variable} to its dollars per million tokens "
                "(0 if it is free)."
            )
    return Price(0)


def reserve_in_all(budgets: Sequence[Budget], dollars: float) -> bool:
    """Reserve the dollars in every budget, or in none."""
    for position, budget in enumerate(budgets):
        if not budget.try_reserve(dollars):
            for earlier in budgets[:position]:
                earlier.settle(dollars, 0)
            return False
    return True
