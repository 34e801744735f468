"""A spending cap against which each call in flight is reserved at its maximum cost."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass

from judgekit.records.judging import SeatStopped

FALLBACK_IMAGE_COST_USD = 0.5  # budgeted for a generated image of unknown price
_UNOBSERVED_COST_SAFETY_FACTOR = 20
_OBSERVED_COST_MARGIN_FACTOR = 1.5


def sum_image_costs(costs: Iterable[float | None]) -> float:
    """Return the total of `costs` in USD, counting each None as FALLBACK_IMAGE_COST_USD."""
    return sum(FALLBACK_IMAGE_COST_USD if cost_usd is None else cost_usd for cost_usd in costs)


@dataclass
class CostReservation:
    """The amount to reserve for one call. It adapts, because a server can bill beyond a request's limits."""

    max_cost_usd: float
    has_observed_cost: bool = False  # whether a reply from this judge has been billed

    @property
    def safety_factor(self) -> float:
        """Return the multiple of `max_cost_usd` that must be available to start a concurrent call."""
        return 1 if self.has_observed_cost else _UNOBSERVED_COST_SAFETY_FACTOR

    def observe_cost(self, cost_usd: float | None) -> None:
        """Record a reply's cost (None if unknown), and raise `max_cost_usd` if the cost exceeded it."""
        self.has_observed_cost = self.has_observed_cost or cost_usd != 0
        if cost_usd and cost_usd > self.max_cost_usd:
            self.max_cost_usd = cost_usd * _OBSERVED_COST_MARGIN_FACTOR


class Budget:
    """Tracks spent and reserved USD against `cap_usd`, which is unlimited if None."""

    def __init__(self, cap_usd: float | None, spent_usd: float = 0.0) -> None:
        self._cap_usd = math.inf if cap_usd is None else cap_usd
        self._committed_usd = spent_usd
        self._in_flight_count = 0
        self._call_settled = asyncio.Event()

    def try_reserve(self, max_cost_usd: float, safety_factor: float = 1) -> bool:
        """Reserve `max_cost_usd` if it is available, and return whether it was.

        While other calls are in flight, `safety_factor` times that amount must be available.
        """
        available_usd = self._cap_usd - self._committed_usd
        if fits := max_cost_usd == 0 or max_cost_usd * (safety_factor if self._in_flight_count else 1) <= available_usd:
            self._committed_usd += max_cost_usd
            self._in_flight_count += 1
        return fits

    async def reserve_amount(self, max_cost_usd: float) -> None:
        """Reserve a fixed amount, waiting and raising like `reserve_call`."""
        await self.reserve_call(CostReservation(max_cost_usd, has_observed_cost=True))

    async def reserve_call(self, reservation: CostReservation) -> float:
        """Wait until one call can be reserved, and return the reserved amount in USD.

        Calls in flight usually cost less than their reservations, so an exhausted budget can recover. Raises
        SeatStopped if the call does not fit and none is in flight.
        """
        while not self.try_reserve(reservation.max_cost_usd, reservation.safety_factor):
            if not self._in_flight_count:
                raise SeatStopped(
                    f"One more call could pass budget_usd = {self._cap_usd:g}. Raise it and run the same command again."
                )
            self._call_settled.clear()
            await self._call_settled.wait()
        return reservation.max_cost_usd

    def settle_reservation(self, max_cost_usd: float, cost_usd: float | None) -> None:
        """Replace a reservation with the actual `cost_usd`. An unknown cost stays counted at `max_cost_usd`."""
        self._committed_usd -= 0 if cost_usd is None or cost_usd < 0 else max_cost_usd - cost_usd
        self._in_flight_count -= 1
        self._call_settled.set()
