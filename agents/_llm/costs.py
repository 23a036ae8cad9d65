"""What a run has cost, reported once."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

from pydantic_ai.messages import ModelRequestAttempt, ModelResponse
from pydantic_ai.usage import RunUsage

from blackboard import Wake


class Bill:
    """Reports each cost to `wake.spend` once.

    pydantic-ai adds every response to `usage`, replayed or not, and only after its step. So model
    calls are priced here. `pay_the_rest` reports whatever else reaches `usage`, such as the cost
    of an agent that a tool runs.
    """

    def __init__(self, wake: Wake) -> None:
        self.usage = RunUsage()
        self._wake, self._settled = wake, Decimal(0)

    def pay(self, cost: Decimal) -> None:
        if cost > 0:
            self._settled += cost
            self._wake.spend(float(cost))

    def paid_before(self, cost: Decimal) -> None:
        self._settled += cost

    def pay_the_rest(self) -> None:
        self.pay((self.usage.cost or 0) - self._settled)


def cost_of(response: ModelResponse, after: object = None) -> Decimal:
    """A response's cost. It is also stored in the response, so a replay does not price it again.

    Polling a provider's job gives a running total. If `after` is the job's previous poll, its cost
    is subtracted.
    """
    if response.usage.cost is None:
        with suppress(LookupError, ValueError):  # its price is not known
            response.usage.cost = response.cost().total_price
    cost = (response.usage.cost or 0) + cost_of_attempts(response.failed_attempts or ())
    job = response.provider_response_id
    if isinstance(after, ModelResponse) and job and job == after.provider_response_id:
        return max(cost - (after.usage.cost or 0), Decimal(0))
    return cost


def cost_of_attempts(attempts: Iterable[ModelRequestAttempt]) -> Decimal:
    """What the models cost that a `FallbackModel` passed over."""
    return Decimal(sum(each.usage.cost or 0 for each in attempts if each.usage))
