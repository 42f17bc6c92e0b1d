"""R's random draws as functions, which share one stream as they do in R."""

import inspect
import secrets
from collections.abc import Callable
from functools import wraps
from typing import Any

from formulacv.errors import ArgumentError, UnknownOptionError, checked, listed
from formulacv.resampling.seeds import share, shared_stream
from formulacv.resampling.stream import RRandom

# As in R, draws differ from run to run until a seed is set.
_UNSEEDED = RRandom(secrets.randbelow(2**31))


@checked
def set_seed(seed: float | None, *, sample_kind: str = "Rejection") -> None:
    """Start the stream that `rnorm`, `sample` and the other draws share. `None` undoes this.

    From then on, folds and resamples are drawn from it too, unless their call has its own `seed=`.

    R: ``set.seed(seed, sample.kind = )``

    >>> from formulacv.r import rpois, set_seed
    >>> set_seed(1)
    >>> rpois(4, 20)
    array([17, 25, 25, 21])
    """
    if seed is None and sample_kind != "Rejection":
        raise ArgumentError("sample_kind= belongs to a seeded stream; give a seed with it.")
    share(None if seed is None else RRandom(seed, sample_kind=sample_kind))


def _on_shared_stream(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of `RRandom`, as a function without its `self`."""
    signature = inspect.signature(getattr(_UNSEEDED, method.__name__))

    @wraps(method)
    def draw(*args: Any, **options: Any) -> Any:
        try:
            signature.bind(*args, **options)
        except TypeError as error:
            # `checked` leaves alone a function that passes options on, as `arima_sim` does.
            raise UnknownOptionError(
                f"{method.__name__}: {error}. It takes {listed(signature.parameters)}."
            ) from None
        return method(shared_stream() or _UNSEEDED, *args, **options)

    draw.__signature__ = signature  # type: ignore[attr-defined]
    draw.__module__ = __name__
    draw.__qualname__ = method.__name__
    return checked(draw)


runif = _on_shared_stream(RRandom.runif)
rnorm = _on_shared_stream(RRandom.rnorm)
rbinom = _on_shared_stream(RRandom.rbinom)
rpois = _on_shared_stream(RRandom.rpois)
rexp = _on_shared_stream(RRandom.rexp)
rgamma = _on_shared_stream(RRandom.rgamma)
rchisq = _on_shared_stream(RRandom.rchisq)
rt = _on_shared_stream(RRandom.rt)
rf = _on_shared_stream(RRandom.rf)
rmvnorm = _on_shared_stream(RRandom.rmvnorm)
arima_sim = _on_shared_stream(RRandom.arima_sim)
sample = _on_shared_stream(RRandom.sample)
